/** Follows a sent reply to delivered, read, or a failure that the provider reports only later. */
import { randomUUID } from "node:crypto";
import type { AccountContext } from "../accounts/context.js";
import type { Receipt } from "../provider/changes.js";
import {
  bubbleStatuses,
  bubblesDue,
  findBubble,
  nextBubbleCheck,
  type SentBubble,
  saveBubble,
  scheduleBubbleCheck,
} from "../store/bubbles.js";
import { getMessage, updateMessage } from "../store/messages.js";
import type { Sql } from "../store/sql.js";
import type { BubbleStatus } from "../store/tables.js";
import { Loop, UNTIL_WOKEN } from "../support/loop.js";
import { DAY, HOUR } from "../support/time.js";
import { FAILING_REPLIES, type OutboxRow, type Plan, type Reply } from "./outbox.js";

const ASKED_AT_ONCE = 100;
const NOT_ARRIVING = {
  reason: "deliveries_failing",
  detail: "The provider takes our messages, and then marks one after another as not delivered.",
  remedy: "Check that the account is signed in to iMessage. This clears when a message is delivered.",
};
/** Receipts come in any order, and a message never goes back. One that was delivered cannot fail. */
const RANK: Record<BubbleStatus, number> = { sent: 1, failed: 2, delivered: 3, read: 4 };

/** Sets a finished reply's state from its bubbles'. True if that made it a dead letter. */
export async function reflectReceipts(tx: Sql, row: OutboxRow): Promise<boolean> {
  const lateFailure = row.state === "dead" && row.reason === "delivery_failed";
  if (!row.progress || !(lateFailure || row.state === "sent" || row.state === "delivered")) return false;
  const statuses = await bubbleStatuses(tx, row.id);
  const todo = [...statuses.keys()].filter((part) => statuses[part] === "failed");
  if (todo.length > 0) {
    // A retry must not look like a repeat to the provider, so it gets new keys.
    const progress = { ...row.progress, todo, keyBase: randomUUID() };
    const detail = "The provider took the message, and later marked it as not delivered.";
    await updateMessage(
      tx,
      row,
      lateFailure ? { progress } : { state: "dead", reason: "delivery_failed", detail, progress },
    );
    return !lateFailure;
  }
  // Reading a chat marks only its last message.
  const state =
    statuses.at(-1) === "read"
      ? "read"
      : statuses.every((status) => RANK[status] >= RANK.delivered)
        ? "delivered"
        : "sent";
  if (state !== row.state) await updateMessage(tx, row, { state, reason: state });
  return false;
}

export class Receipts {
  readonly loop: Loop;
  private failuresInARow = 0;

  constructor(private readonly context: AccountContext) {
    this.loop = new Loop(() => this.askProvider(), { timings: context.timings, onError() {} });
  }

  /** Gives what to do once the transaction has committed. */
  async apply(tx: Sql, receipts: Receipt[]): Promise<() => void> {
    const { binding, health, monitor, settings } = this.context;
    let [count, delivered] = [0, false];
    for (const { guid, status } of receipts) {
      const bubble = await findBubble(tx, binding.id, guid);
      if (!bubble || RANK[status] <= RANK[bubble.status]) continue;
      delivered ||= status !== "failed";
      await saveBubble(tx, { ...bubble, status, checkAt: status === "delivered" ? bubble.checkAt : null });
      const row = await getMessage<Reply, Plan>(tx, bubble.message);
      if (row && (await reflectReceipts(tx, row))) count++;
    }
    return () => {
      monitor.deadLetters(settings.id, { direction: "out", reason: "delivery_failed", count });
      this.failuresInARow = delivered ? 0 : this.failuresInARow + count;
      health.set("delivery", "", this.failuresInARow >= FAILING_REPLIES ? NOT_ARRIVING : undefined);
    };
  }

  /** No provider announces every receipt, and a failure least of all. */
  private async askProvider(): Promise<number> {
    const { binding, connection, sql, timings, write } = this.context;
    const due = await bubblesDue(sql, binding.id, ASKED_AT_ONCE);
    if (due.length > 0) {
      const receipts = await connection.receipts?.(due.map(({ guid, chat }) => ({ guid: guid ?? "", chatId: chat })));
      const afterCommit = await write(async (tx) => {
        for (const bubble of due) await scheduleBubbleCheck(tx, { ...bubble, checkAt: this.nextCheck(bubble) });
        return this.apply(tx, receipts ?? []);
      });
      afterCommit();
    }
    const next = await nextBubbleCheck(sql, binding.id);
    return next === undefined ? UNTIL_WOKEN : Math.max(next - Date.now(), timings.receiptsMs / 2);
  }

  /** Each wait is as long as all before it. Most people never send a read receipt, so that is given up on first. */
  private nextCheck({ sentAt, status }: SentBubble): number | null {
    const age = Date.now() - sentAt;
    return age > (status === "delivered" ? HOUR : DAY)
      ? null
      : Date.now() + Math.max(age, this.context.timings.receiptsMs);
  }
}
