import type { AccountContext } from "../accounts/context.js";
import { updateChat } from "../store/chats.js";
import { contextIn, updateMessage } from "../store/messages.js";
import type { Next } from "../support/lanes.js";
import type { TalonLink } from "../talon/link.js";
import { LoopBreaker } from "./breaker.js";
import { Describer } from "./describe.js";
import { type InboxRow, type Received, type Turn, textOf } from "./inbox.js";
import { leadingRun, wakeWordPattern } from "./merge.js";

const EARLIER_LINES = 20;
/** Leaves a last pull the time to find a message that belongs to the turn but was not announced. */
const LAST_PULL_MS = 400;

/** Makes the head of a chat's queue into a turn, and fixes it on disk. */
export class TurnMaker {
  private readonly describer: Describer;
  private readonly breaker: LoopBreaker;
  private readonly wakeWords: RegExp | undefined;

  constructor(
    private readonly context: AccountContext,
    private readonly pullWithin: (ms: number) => void,
  ) {
    const { turnsPerMinute, groups } = context.settings;
    this.describer = new Describer(context);
    this.breaker = new LoopBreaker(turnsPerMinute);
    this.wakeWords = groups.wakeWords.length > 0 ? wakeWordPattern(groups.wakeWords) : undefined;
  }

  /** Gives the head with its turn, or what the lane should do instead. */
  async make(
    link: TalonLink,
    queued: [InboxRow, ...InboxRow[]],
  ): Promise<{ head: InboxRow; turn: Turn } | { next: Next }> {
    const { binding, settings, sql, write } = this.context;
    const { rows, openUntil } = leadingRun(queued, settings.mergeWindowMs);
    const [head, ...followers] = rows;
    const waitMs = openUntil - Date.now();
    if (waitMs > 0) {
      if (waitMs > LAST_PULL_MS) this.pullWithin(waitMs - LAST_PULL_MS);
      return { next: { waitMs } };
    }
    if (!(await this.isForAgent(rows))) return this.setAside(rows, "context", "no_wake_word");
    if (this.breaker.trips(head)) return this.pause(head.chat);

    const unsaid = await contextIn<Received, Turn>(sql, { binding: binding.id, direction: "in", chat: head.chat });
    const earlier = unsaid.filter((row) => row.freshAt > Date.now() - settings.maxAgeMs).slice(-EARLIER_LINES);
    const content = await this.describer.describe(link, rows, earlier);
    if (!content.text) return this.setAside(rows, "skipped", "empty");

    const turn = {
      ...content,
      accountId: settings.id,
      generation: 0,
      tried: false,
      registeredAt: link.registration.registeredAt,
      failures: 0,
      strikes: 0,
    };
    const fixed = await write(async (tx) => {
      for (const row of [...followers, ...unsaid]) {
        const included = followers.includes(row) || earlier.includes(row);
        await updateMessage(
          tx,
          row,
          included ? { state: "merged", reason: "merged", parent: head.id } : { state: "skipped" },
        );
      }
      return updateMessage(tx, head, { reason: "in_flight", progress: { ...turn, tried: true } });
    });
    this.breaker.forwarding(head);
    return { head: fixed, turn };
  }

  private async isForAgent(rows: InboxRow[]): Promise<boolean> {
    for (const row of rows) {
      const { change, before = "" } = row.body;
      if (!this.wakeWords || change.chat.type === "dm" || change.kind === "reaction") return true;
      if (this.wakeWords.test(`${before}\n${textOf(row) ?? ""}`)) return true;
      if (
        change.kind === "message" &&
        change.replyTo &&
        (await this.describer.quoted(change.replyTo, row.chat))?.fromAgent
      )
        return true;
    }
    return false;
  }

  private async setAside(rows: InboxRow[], state: "context" | "skipped", reason: string): Promise<{ next: Next }> {
    await this.context.write(async (tx) => {
      for (const row of rows) await updateMessage(tx, row, { state, reason });
    });
    this.context.monitor.count(this.context.settings.id, "in", state, rows.length);
    return { next: "more" };
  }

  private async pause(chat: string): Promise<{ next: Next }> {
    const { binding, monitor, settings, write } = this.context;
    await write((tx) => updateChat(tx, { binding: binding.id, id: chat }, { paused: "loop" }));
    monitor.alert({
      kind: "chat_paused",
      subject: settings.id,
      reason: "loop",
      detail: `A chat went over ${settings.turnsPerMinute} turns a minute and is paused. Its messages are kept.`,
      remedy: "Find it with `talon-imessage chats list`, then `talon-imessage chats resume`.",
    });
    return { next: "idle" };
  }
}
