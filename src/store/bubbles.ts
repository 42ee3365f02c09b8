import type { Selectable } from "kysely";
import { first, prepared, preparedOne, query, run, type Sql } from "./sql.js";
import type { BubbleStatus, BubblesTable } from "./tables.js";

/** What we put on a person's screen. Kept to recognise echoes, quotes and receipts. */
export type SentBubble = Selectable<BubblesTable>;

/** How the text of a bubble that is a file begins. */
export const FILE_BUBBLE = "[File: ";

export const saveBubble = prepared(
  ({ message, part, binding, chat, text, guid, status, sentAt, checkAt }: SentBubble) =>
    query
      .insertInto("bubbles")
      .values({ message, part, binding, chat, text, guid, status, sentAt, checkAt })
      .onConflict((conflict) =>
        conflict.columns(["message", "part"]).doUpdateSet({ chat, guid, status, sentAt, checkAt }),
      ),
);

const selectByGuid = preparedOne(({ binding, guid }: { binding: number; guid: string }) =>
  query.selectFrom("bubbles").selectAll().where("binding", "=", binding).where("guid", "=", guid),
);

export function findBubble(sql: Sql, binding: number, guid: string): Promise<SentBubble | undefined> {
  return selectByGuid(sql, { binding, guid });
}

/** A chat's newest bubbles that were begun by the given time. */
export const bubblesBefore = prepared(({ binding, chat, time }: { binding: number; chat: string; time: number }) =>
  query
    .selectFrom("bubbles")
    .select(["text", "guid", "status", "sentAt"])
    .where("binding", "=", binding)
    .where("chat", "=", chat)
    .where("sentAt", "<=", time)
    .orderBy("sentAt", "desc")
    .limit(20),
);

export async function bubbleStatuses(sql: Sql, message: number): Promise<BubbleStatus[]> {
  const rows = await run(
    sql,
    query.selectFrom("bubbles").select("status").where("message", "=", message).orderBy("part"),
  );
  return rows.map((row) => row.status);
}

const awaitingReceipt = (binding: number) =>
  query
    .selectFrom("bubbles")
    .selectAll()
    .where("binding", "=", binding)
    .where("checkAt", "is not", null)
    .orderBy("checkAt");

export function bubblesDue(sql: Sql, binding: number, limit: number): Promise<SentBubble[]> {
  return run(sql, awaitingReceipt(binding).where("checkAt", "<=", Date.now()).limit(limit));
}

export async function nextBubbleCheck(sql: Sql, binding: number): Promise<number | undefined> {
  return (await first(sql, awaitingReceipt(binding).limit(1)))?.checkAt ?? undefined;
}

export const scheduleBubbleCheck = prepared(
  ({ message, part, checkAt }: Pick<SentBubble, "message" | "part" | "checkAt">) =>
    query.updateTable("bubbles").set({ checkAt }).where("message", "=", message).where("part", "=", part),
);
