import { backoff, type Observer, type Problem, sleep } from "../../src/provider/index.js";
import type { Client, Line } from "./client.js";

const RECONNECT = { retryBaseMs: 500, retryCapMs: 15_000 };
/** Three missed heartbeats. */
const MUTE_MS = 90_000;
/** A stream gives no sign of being ready, so one that has lasted this long is taken to be. */
const PROBATION_MS = 300;
/** Streams that keep ending sooner than this are failing, though each one opens. */
const STABLE_MS = 10_000;
const DOWN: Problem = {
  reason: "live_events_down",
  detail: "Photon's live stream is down. Polling still finds every message, some seconds late.",
};

/** One line's live stream. Its events only say "read now", and it never reconnects by itself. */
export class LiveSignal {
  private readonly closed = new AbortController();
  private closeStream: (() => void) | undefined;
  private failures = 0;

  constructor(
    private readonly client: Client,
    private readonly line: string,
    private readonly observer: Observer,
  ) {
    void this.keepOpen();
  }

  reopen(): void {
    this.failures = 0;
    this.closeStream?.();
  }

  /** Closing the SDK's client leaves its streams open. */
  close(): void {
    this.closed.abort();
    this.closeStream?.();
  }

  private async keepOpen(): Promise<void> {
    const { signal } = this.closed;
    while (!signal.aborted) {
      await this.client.call(this.line, (line) => this.listen(line)).catch(() => {});
      if (signal.aborted) return;
      // Streams end now and then in the ordinary course. It is trouble when the next one fails too.
      if (++this.failures > 1) this.observer.live(this.line, DOWN);
      await sleep(backoff(this.failures, RECONNECT), signal);
    }
  }

  private async listen({ sdk }: Line): Promise<void> {
    if (this.closed.signal.aborted) return;
    const close = (): void => void stream.close().catch(() => {});
    const watchdog = setTimeout(close, MUTE_MS);
    const probation = setTimeout(() => this.observer.live(this.line), PROBATION_MS);
    const openedAt = Date.now();
    const stream = sdk.messages.subscribeEvents({ onHeartbeat: () => watchdog.refresh() });
    this.closeStream = close;
    try {
      for await (const _event of stream) {
        watchdog.refresh();
        this.observer.wake(this.line);
      }
    } finally {
      clearTimeout(watchdog);
      clearTimeout(probation);
      if (Date.now() - openedAt > STABLE_MS) this.failures = 0;
      close();
    }
  }
}
