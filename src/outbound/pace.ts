import type { ChatId } from "../store/ids.js";
import { MINUTE } from "../support/time.js";

/**
 * Spaces out a line's sends. A tenth of the allowance may go at once, so that a short reply is not slowed, and no
 * minute ever holds more than the whole. Chats stand in line for one slot at a time, so a long reply takes turns
 * with the others. A slot is spent only when it is taken, so one that leaves the line costs nobody anything.
 */
export class Pacer {
  private readonly burst: number;
  private readonly intervalMs: number;
  private readonly waiting = new Set<ChatId>();
  /** When the next send would be due if there were no burst. */
  private dueAt = Number.NEGATIVE_INFINITY;
  private timer: NodeJS.Timeout | undefined;

  constructor(
    perMinute: number,
    private readonly wake: (chat: ChatId) => void,
  ) {
    this.burst = Math.ceil(perMinute / 10);
    this.intervalMs = perMinute > 0 ? MINUTE / (perMinute - this.burst + 1) : 0;
  }

  /** Zero if the chat may send now. Otherwise it is woken for its turn, and this gives about how long that takes. */
  take(chat: ChatId): number {
    if (this.intervalMs === 0) return 0;
    const [first = chat] = this.waiting;
    const waitMs = this.untilFree();
    if (first === chat && waitMs === 0) {
      this.dueAt = Math.max(this.dueAt, performance.now()) + this.intervalMs;
      this.leave(chat);
      return 0;
    }
    this.waiting.add(chat);
    if (first === chat) this.callFirst();
    return Math.max(1, waitMs + (first === chat ? 0 : this.waiting.size - 1) * this.intervalMs);
  }

  /** For a chat that has, after all, nothing to send just now. */
  leave(chat: ChatId): void {
    const [first] = this.waiting;
    if (this.waiting.delete(chat) && first === chat) this.callFirst();
  }

  private untilFree(): number {
    return Math.max(0, Math.ceil(this.dueAt - (this.burst - 1) * this.intervalMs - performance.now()));
  }

  private callFirst(): void {
    clearTimeout(this.timer);
    const [first] = this.waiting;
    if (first !== undefined) this.timer = setTimeout(() => this.wake(first), this.untilFree()).unref();
  }
}
