import { sql as raw, type Selectable } from "kysely";
import { isGroupId } from "../provider/imessage.js";
import type { BindingId, ChatId, Subject } from "./ids.js";
import { inState } from "./messages.js";
import { DRAFT } from "./queues.js";
import { columnsOf, prepared, preparedOne, query, run, type Sql } from "./sql.js";
import type { ChatsTable } from "./tables.js";

export type StoredChat = Selectable<ChatsTable>;

type Heard = Omit<StoredChat, "thread" | "anchoredAt" | "lastAt">;

/** Gives nothing for a chat in which nobody has written to us before. */
export const noteChatAgain = preparedOne(({ binding, id, name, route, activeAt }: Heard) =>
  query
    .updateTable("chats")
    .set({ activeAt, route, lastAt: activeAt, name: raw`coalesce(${name}, name)` })
    .where("binding", "=", binding)
    .where("id", "=", id)
    .where("activeAt", ">", 0)
    .returning("id"),
);

export const noteChat = prepared((chat: Heard) =>
  query
    .insertInto("chats")
    .values({
      ...columnsOf(chat, ["binding", "id", "type", "name", "peer", "subject", "route", "activeAt"]),
      lastAt: chat.activeAt,
    })
    .onConflict((conflict) =>
      conflict.columns(["binding", "id"]).doUpdateSet({
        ...columnsOf(chat, ["activeAt", "route"]),
        lastAt: chat.activeAt,
        name: raw`coalesce(excluded.name, chats.name)`,
      }),
    ),
);

/** For a chat in which we speak first. */
export async function touchChat(
  tx: Sql,
  { binding, id, subject }: Pick<StoredChat, "binding" | "id" | "subject">,
): Promise<void> {
  const isGroup = isGroupId(id);
  const lastAt = Date.now();
  const insert = query.insertInto("chats").values({
    binding,
    id,
    subject,
    type: isGroup ? "group" : "dm",
    peer: isGroup ? null : subject,
    activeAt: 0,
    lastAt,
  });
  await run(
    tx,
    insert.onConflict((conflict) => conflict.columns(["binding", "id"]).doUpdateSet({ lastAt })),
  );
}

const chatsOf = (binding: BindingId) => query.selectFrom("chats").selectAll().where("binding", "=", binding);
const selectChat = preparedOne(({ binding, id }: { binding: BindingId; id: ChatId }) =>
  chatsOf(binding).where("id", "=", id),
);

export function getChat(sql: Sql, binding: BindingId, id: ChatId): Promise<StoredChat | undefined> {
  return selectChat(sql, { binding, id });
}

/** A person's DMs, or a group under each of its ids. The one that was last written in comes first. */
export function chatsWith(sql: Sql, binding: BindingId, ...subjects: Subject[]): Promise<StoredChat[]> {
  return run(
    sql,
    chatsOf(binding).where("subject", "in", subjects).orderBy("activeAt", "desc").orderBy(raw`id = subject`),
  );
}

export async function updateChat(
  tx: Sql,
  binding: BindingId,
  id: ChatId,
  change: Partial<Pick<StoredChat, "thread" | "anchoredAt" | "name">>,
): Promise<void> {
  await run(tx, query.updateTable("chats").set(change).where("binding", "=", binding).where("id", "=", id));
}

export function groupsOf(sql: Sql, binding: BindingId): Promise<StoredChat[]> {
  return run(sql, chatsOf(binding).where("type", "=", "group").orderBy("activeAt", "desc"));
}

export interface ChatFilter {
  bindings: BindingId[];
  /** Only chats with one of these as their id or subject. */
  among?: string[];
  type?: string;
  after?: [lastAt: number, binding: BindingId, id: string];
  limit: number;
}

/** The latest come first. A bare address is left out once the person has a chat. */
export function listChats(sql: Sql, { bindings, among, type, after, limit }: ChatFilter): Promise<StoredChat[]> {
  let select = query
    .selectFrom("chats")
    .selectAll()
    .where("binding", "in", [0, ...bindings])
    .where(raw<boolean>`not (id = subject and exists
    (select 1 from chats other where other.binding = chats.binding and other.subject = chats.subject and other.id != chats.id))`);
  if (among)
    select = select.where((is) => is.or([is("id", "in", ["", ...among]), is("subject", "in", ["", ...among])]));
  if (type) select = select.where("type", "=", type);
  if (after) select = select.where(raw<boolean>`("lastAt", binding, id) < (${raw.join(after)})`);
  return run(sql, select.orderBy("lastAt", "desc").orderBy("binding", "desc").orderBy("id", "desc").limit(limit));
}

export function chatNames(
  sql: Sql,
  bindings: BindingId[],
): Promise<Pick<StoredChat, "binding" | "subject" | "name">[]> {
  return run(
    sql,
    query
      .selectFrom("chats")
      .select(["binding", "subject", "name"])
      .where("binding", "in", [0, ...bindings])
      .orderBy("lastAt", "desc"),
  );
}

/** The ids, in some spelling, of the chats that are paused, taken over or have a draft. */
export async function chatsOutOfTheOrdinary(
  sql: Sql,
  bindings: BindingId[],
  limit: number,
): Promise<{ withDrafts: Set<string>; all: ChatId[] }> {
  const among = [0, ...bindings];
  const isTaken = raw<boolean>`takeover is not null and coalesce("takeoverUntil", ${Number.MAX_SAFE_INTEGER}) > ${Date.now()}`;
  const modes = await run(
    sql,
    query
      .selectFrom("modes")
      .select("chat")
      .where("binding", "in", among)
      .where((is) => is.or([is("paused", "is not", null), isTaken]))
      .limit(limit),
  );
  const drafts = await run(
    sql,
    query
      .selectFrom("messages")
      .select(["binding", "chat"])
      .distinct()
      .where(inState("queued"))
      .where("binding", "in", among)
      .where("reason", "=", DRAFT)
      .limit(limit),
  );
  return {
    withDrafts: new Set(drafts.map(({ binding, chat }) => `${binding} ${chat}`)),
    all: [...modes, ...drafts].map(({ chat }) => chat),
  };
}
