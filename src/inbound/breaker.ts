import { MINUTE } from "../support/time.js";
import type { InboxRow } from "./inbox.js";

/**
 * Notices a chat that loops. In a loop each message comes after the last one was forwarded, and
 * at once; in a backlog they were all there already. Only the first kind is counted.
 */
export class LoopBreaker {
  /** In order of last use. */
  private readonly chats = new Map<string, { forwardedAt: number; liveTurns: number[] }>();

  constructor(private readonly turnsPerMinute: number) {}

  /** Whether forwarding this message would be one turn too many. A chat that trips starts again from zero. */
  trips(row: InboxRow, now = Date.now()): boolean {
    const chat = this.chats.get(row.chat);
    if (!chat || !isLive(row, chat.forwardedAt)) return false;
    if (chat.liveTurns.filter((at) => at > now - MINUTE).length < this.turnsPerMinute) return false;
    chat.liveTurns = [];
    return true;
  }

  forwarding(row: InboxRow, now = Date.now()): void {
    if (this.turnsPerMinute === 0) return;
    const { forwardedAt = 0, liveTurns = [] } = this.chats.get(row.chat) ?? {};
    const recent = liveTurns.filter((at) => at > now - MINUTE);
    this.chats.delete(row.chat);
    this.chats.set(row.chat, { forwardedAt: now, liveTurns: isLive(row, forwardedAt) ? [...recent, now] : recent });
    for (const [id, quiet] of this.chats) {
      if (quiet.forwardedAt > now - MINUTE) break;
      this.chats.delete(id);
    }
  }
}

function isLive({ createdAt, body }: InboxRow, lastForwardedAt: number): boolean {
  return createdAt >= lastForwardedAt && createdAt - body.change.at < MINUTE;
}
