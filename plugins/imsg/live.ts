import { backoff, type Observer, ONLY_LINE, type Problem, z } from "../../src/provider/index.js";
import type { Client } from "./client.js";

const RESUBSCRIBE = { retryBaseMs: 250, retryCapMs: 10_000 };
const subscribedSchema = z.object({ subscription: z.unknown() });

const DOWN: Problem = {
  reason: "live_events_down",
  detail: "imsg is not watching for new messages. Polling still finds every message, a few seconds late.",
};

/** imsg's watch. Its notifications only say "read now". */
export class LiveSignal {
  private timer: NodeJS.Timeout | undefined;
  private failures = 0;
  private subscription: unknown;
  private isClosed = false;

  constructor(
    private readonly client: Client,
    private readonly observer: Observer,
  ) {
    client.listener = {
      notified: (method) => {
        observer.wake(ONLY_LINE);
        if (method === "watch.overflow") this.subscribeSoon();
      },
      ended: () => {
        this.subscription = undefined;
        this.subscribeSoon();
      },
    };
    void this.subscribe();
  }

  /** A watch stays on the database that it began with, and can go silent. */
  reopen(): void {
    this.subscribeSoon();
  }

  close(): void {
    this.isClosed = true;
    clearTimeout(this.timer);
  }

  private subscribeSoon(): void {
    if (!this.isClosed) this.timer ??= setTimeout(() => this.subscribe(), backoff(++this.failures, RESUBSCRIBE));
  }

  private async subscribe(): Promise<void> {
    const { subscription } = this;
    [this.timer, this.subscription] = [undefined, undefined];
    try {
      if (subscription !== undefined)
        await this.client.read("watch.unsubscribe", { subscription }, z.unknown()).catch(() => {});
      const params = { include_reactions: true, debounce_ms: 100 };
      this.subscription = (await this.client.read("watch.subscribe", params, subscribedSchema)).subscription;
      this.failures = 0;
      this.observer.live(ONLY_LINE);
    } catch {
      if (!this.isClosed) this.observer.live(ONLY_LINE, DOWN);
      this.subscribeSoon();
    }
  }
}
