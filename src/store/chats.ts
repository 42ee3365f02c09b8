import { sql as raw, type Selectable } from "kysely";
import { withoutService } from "../provider/imessage.js";
import type { BindingId, ChatId, Subject } from "./ids.js";
import { columnsOf, prepared, preparedOne, query, run, type Sql } from "./sql.js";
import type { ChatsTable, Decision, ModesTable } from "./tables.js";

export type StoredChat = Selectable<ChatsTable>;
export type StoredMode = Omit<ModesTable, "binding" | "chat">;

const UNSET: StoredMode = { mode: null, paused: null, takeover: null, takeoverUntil: null, partingUntil: null };

export const noteChat = prepared((chat: Omit<StoredChat, "thread" | "anchoredAt">) =>
  query
    .insertInto("chats")
    .values(columnsOf(chat, ["binding", "id", "type", "name", "peer", "subject", "route", "activeAt"]))
    .onConflict((conflict) =>
      conflict
        .columns(["binding", "id"])
        .doUpdateSet({ ...columnsOf(chat, ["activeAt", "route"]), name: raw`coalesce(excluded.name, chats.name)` }),
    ),
);

const chatsOf = (binding: BindingId) => query.selectFrom("chats").selectAll().where("binding", "=", binding);
const selectChat = preparedOne(({ binding, id }: { binding: BindingId; id: ChatId }) =>
  chatsOf(binding).where("id", "=", id),
);

export function getChat(sql: Sql, binding: BindingId, id: ChatId): Promise<StoredChat | undefined> {
  return selectChat(sql, { binding, id });
}

/** A person's DMs, or a group under each of its ids. The one that was last written in comes first. */
export function chatsWith(sql: Sql, binding: BindingId, ...subjects: Subject[]): Promise<StoredChat[]> {
  return run(sql, chatsOf(binding).where("subject", "in", subjects).orderBy("activeAt", "desc"));
}

export async function updateChat(
  tx: Sql,
  binding: BindingId,
  id: ChatId,
  change: Partial<Pick<StoredChat, "thread" | "anchoredAt" | "name">>,
): Promise<void> {
  await run(tx, query.updateTable("chats").set(change).where("binding", "=", binding).where("id", "=", id));
}

export async function saveMode(tx: Sql, binding: BindingId, chat: ChatId, change: Partial<StoredMode>): Promise<void> {
  const insert = query.insertInto("modes").values({ binding, chat: withoutService(chat), ...change });
  await run(
    tx,
    insert.onConflict((conflict) => conflict.columns(["binding", "chat"]).doUpdateSet(change)),
  );
}

const selectRules = preparedOne(
  ({ binding, chat, subject }: { binding: BindingId; chat: string; subject: Subject }) => {
    const sender = query.selectFrom("senders").where("binding", "=", binding).where("key", "=", subject);
    return query
      .selectFrom(query.selectNoFrom(sender.select("decision").as("decision")).as("sender"))
      .leftJoin("modes", (join) => join.on("binding", "=", binding).on("chat", "=", chat))
      .select(["decision", "mode", "paused", "takeover", "takeoverUntil", "partingUntil"]);
  },
);

export type Rules = StoredMode & { decision: Decision | null };

/** All that has been decided about a chat, in one read, since the gate asks before every bubble. */
export async function rulesFor(
  sql: Sql,
  { binding, chat, subject }: { binding: BindingId; chat: ChatId; subject: Subject },
): Promise<Rules> {
  return { ...UNSET, decision: null, ...(await selectRules(sql, { binding, chat: withoutService(chat), subject })) };
}

/** Those that need a person come first, and then the most recently active. */
export async function listChats(sql: Sql, bindings: BindingId[], limit: number): Promise<(StoredChat & StoredMode)[]> {
  const among = [0, ...bindings];
  const modes = await run(sql, query.selectFrom("modes").selectAll().where("binding", "in", among));
  const byChat = new Map(modes.map(({ binding, chat, ...mode }) => [`${binding} ${chat}`, mode]));
  const newest = query.selectFrom("chats").selectAll().where("binding", "in", among).orderBy("activeAt", "desc");
  const anyFirst = modes.some(({ paused, takeover }) => paused || takeover);
  const chats = (await run(sql, anyFirst ? newest : newest.limit(limit))).map((chat) => ({
    ...UNSET,
    ...chat,
    ...byChat.get(`${chat.binding} ${withoutService(chat.id)}`),
  }));
  return chats.sort((a, b) => Number(!a.paused && !a.takeover) - Number(!b.paused && !b.takeover)).slice(0, limit);
}
