import type { Account, AccountContext } from "../accounts/context.js";
import { conversationOf, standingOf } from "../conversations/conversation.js";
import { isDraft } from "../conversations/drafts.js";
import { causeOf, gate } from "../conversations/gate.js";
import { localTime, quietUntil, timeZoneOf } from "../conversations/local-time.js";
import type { ChatId } from "../store/ids.js";
import { updateMessage } from "../store/messages.js";
import { type Queue, queuedIn } from "../store/queues.js";
import type { Sql } from "../store/sql.js";
import type { Cause } from "../support/errors.js";
import type { Next } from "../support/lanes.js";
import { limits } from "../support/limits.js";
import { BEGUN, isInDoubt, type OutboxRow } from "./plan.js";
import { QUIET_HOURS } from "./status.js";

/** Why a row may not go now, and whether it ever will. */
export interface Stop extends Cause {
  forGood: boolean;
  /** When it ends by itself. */
  dueAt?: number;
}

export async function stopFor(sql: Sql, account: Account, row: OutboxRow): Promise<Stop | undefined> {
  const standing = await standingOf(
    sql,
    conversationOf(account, row),
    row.origin === "agent" ? { queuedAt: row.createdAt } : {},
  );
  const verdict = gate(standing, row.body.passesAs ?? row.origin);
  if (verdict === "withhold" || verdict === "refuse") return { ...causeOf(standing), forGood: true };
  // A draft stays one until someone has read it, whatever becomes of the mode.
  if (isDraft(row) || verdict !== "pass") return { ...causeOf(isDraft(row) ? "review" : standing), forGood: false };
  // A reply that has begun is finished.
  const dueAt = row.body.unasked && row.position !== BEGUN && quietUntil(account.settings, row.subject);
  if (!dueAt) return undefined;
  const zone = timeZoneOf(account.settings, row.subject);
  return {
    reason: QUIET_HOURS,
    detail: `It waits for the end of quiet hours, ${localTime(dueAt, zone)} in ${zone}.`,
    forGood: false,
    dueAt,
  };
}

/** Shows why a row waits, or ends it. */
export async function halt(tx: Sql, row: OutboxRow, { reason, detail, forGood, dueAt }: Stop): Promise<void> {
  if (forGood || row.reason !== reason)
    await updateMessage(tx, row, {
      state: forGood ? "withheld" : "queued",
      reason,
      detail,
      dueAt,
      freshAt: dueAt ?? row.freshAt,
    });
}

/**
 * The first row of a chat's queue that the gate lets through. One that only waits is passed by those that need not.
 * One in doubt is looked for whatever the gate says, and meets it again only if it is to be sent once more.
 */
export async function nextRow(context: AccountContext, chat: ChatId): Promise<OutboxRow | { next: Next }> {
  const { binding, sql, write } = context;
  let soonest = Number.POSITIVE_INFINITY;
  for await (const row of rowsIn(sql, { binding: binding.id, direction: "out", chat })) {
    const stop = await stopFor(sql, context, row);
    if (!stop || (isInDoubt(row) && row.reason !== stop.reason)) return row;
    if (stop.forGood || row.reason !== stop.reason) await write((tx) => halt(tx, row, stop));
    if (stop.forGood) return { next: "more" };
    soonest = Math.min(soonest, stop.dueAt ?? soonest);
  }
  return { next: Number.isFinite(soonest) ? { waitMs: soonest - Date.now() } : "idle" };
}

/** The head nearly always goes, so the rest is read only if it does not. */
async function* rowsIn(sql: Sql, queue: Queue): AsyncGenerator<OutboxRow> {
  const [head]: OutboxRow[] = await queuedIn(sql, queue, 1);
  if (!head) return;
  yield head;
  const rows: OutboxRow[] = await queuedIn(sql, queue, limits.pageSize);
  yield* rows.filter(({ id }) => id !== head.id);
}
