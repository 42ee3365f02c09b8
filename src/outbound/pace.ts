import { MINUTE } from "../support/time.js";

/**
 * Spaces out a line's sends. A tenth of the allowance may go at once, so that a short reply is not
 * slowed, and no minute ever holds more than the whole. Each chat asks for one slot at a time and
 * slots go in order of asking, so a long reply takes turns with the other chats.
 */
export class Pacer {
  private readonly burst: number;
  private readonly intervalMs: number;
  /** When the next send would be due if there were no burst. */
  private dueAt = Number.NEGATIVE_INFINITY;

  constructor(perMinute: number) {
    this.burst = Math.ceil(perMinute / 10);
    this.intervalMs = perMinute > 0 ? MINUTE / (perMinute - this.burst + 1) : 0;
  }

  /** Takes the next slot, and gives the wait until it comes. */
  reserve(now = performance.now()): number {
    const dueAt = Math.max(this.dueAt, now);
    this.dueAt = dueAt + this.intervalMs;
    return Math.max(0, dueAt - (this.burst - 1) * this.intervalMs - now);
  }
}
