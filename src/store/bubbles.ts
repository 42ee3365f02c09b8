import { sql as raw, type Selectable } from "kysely";
import { queuedIn } from "./messages.js";
import { first, prepared, preparedOne, query, run, type Sql } from "./sql.js";
import type { BubbleStatus, BubblesTable } from "./tables.js";

/** What we put on a person's screen. Kept to recognise echoes, quotes and receipts. */
export type SentBubble = Selectable<BubblesTable>;

/** How the text of a bubble that is a file begins. */
export const FILE_BUBBLE = "[File: ";

/** As much of a reply's plan as says which bubble is going. */
export interface BubblePlan {
  bubbles: { text: string }[];
  todo: number[];
  tries: { doubt?: { lastAt: number } };
}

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

type ChatKey = Pick<SentBubble, "binding" | "chat">;

const inChat = ({ binding, chat }: ChatKey) =>
  query.selectFrom("bubbles").where("binding", "=", binding).where("chat", "=", chat);

export async function latestGuids(sql: Sql, chat: ChatKey): Promise<string[]> {
  const rows = await run(sql, inChat(chat).select("guid").orderBy("sentAt", "desc").limit(20));
  return rows.flatMap(({ guid }) => guid ?? []);
}

const selectLike = preparedOne((input: ChatKey & { from: number; to: number; text: string; prefix: string | null }) =>
  inChat(input)
    .select("part")
    .where("sentAt", ">=", input.from)
    .where("sentAt", "<=", input.to)
    .where(
      raw<boolean>`("text" = ${input.text} or substr("text", 1, ${raw.lit(FILE_BUBBLE.length)}) = ${input.prefix})`,
    )
    .limit(1),
);

/** Whether this text went to a chat between two times. No text stands for any file. */
export async function wasSent(
  sql: Sql,
  { binding, chat }: ChatKey,
  text: string,
  { from, to }: { from: number; to: number },
): Promise<boolean> {
  return (await selectLike(sql, { binding, chat, from, to, text, prefix: text ? null : FILE_BUBBLE })) !== undefined;
}

/**
 * The bubble that a chat is sending, if its outcome is not known yet. It has no row, so that a send costs one write
 * less, and is read from the plan at the head of the queue.
 */
export async function bubbleInDoubt(
  sql: Sql,
  { binding, chat }: ChatKey,
): Promise<{ text: string; begunAt: number } | undefined> {
  const [head] = await queuedIn<unknown, BubblePlan>(sql, { binding, direction: "out", chat }, 1);
  const { bubbles = [], todo = [], tries } = head?.progress ?? {};
  return tries?.doubt && { text: bubbles[todo[0] ?? 0]?.text ?? "", begunAt: tries.doubt.lastAt };
}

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
