import { sql as raw, type Selectable } from "kysely";
import { withoutService } from "../provider/imessage.js";
import type { BindingId, ChatId, Subject } from "./ids.js";
import { columnsOf, prepared, preparedOne, query, run, type Sql } from "./sql.js";
import type { ChatsTable, Decision, ModesTable } from "./tables.js";

export type StoredChat = Selectable<ChatsTable>;
export type StoredMode = Pick<ModesTable, "mode" | "paused">;

export const noteChat = prepared((chat: Omit<StoredChat, "thread">) =>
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
export function chatsWith(sql: Sql, binding: BindingId, subject: Subject): Promise<StoredChat[]> {
  return run(sql, chatsOf(binding).where("subject", "=", subject).orderBy("activeAt", "desc"));
}

export async function setThread(tx: Sql, binding: BindingId, id: ChatId, thread: string): Promise<void> {
  await run(tx, query.updateTable("chats").set({ thread }).where("binding", "=", binding).where("id", "=", id));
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
    const mode = query.selectFrom("modes").where("binding", "=", binding).where("chat", "=", chat);
    const sender = query.selectFrom("senders").where("binding", "=", binding).where("key", "=", subject);
    return query.selectNoFrom([
      mode.select("mode").as("mode"),
      mode.select("paused").as("paused"),
      sender.select("decision").as("decision"),
    ]);
  },
);

/** All that has been decided about a chat, in one read, since the gate asks before every bubble. */
export async function rulesFor(
  sql: Sql,
  { binding, chat, subject }: { binding: BindingId; chat: ChatId; subject: Subject },
): Promise<StoredMode & { decision: Decision | null }> {
  return (
    (await selectRules(sql, { binding, chat: withoutService(chat), subject })) ?? {
      mode: null,
      paused: null,
      decision: null,
    }
  );
}

/** Paused ones come first, and then the most recently active. */
export async function listChats(sql: Sql, bindings: BindingId[], limit: number): Promise<(StoredChat & StoredMode)[]> {
  const among = [0, ...bindings];
  const modes = await run(sql, query.selectFrom("modes").selectAll().where("binding", "in", among));
  const byChat = new Map(modes.map(({ binding, chat, ...mode }) => [`${binding} ${chat}`, mode]));
  const newest = query.selectFrom("chats").selectAll().where("binding", "in", among).orderBy("activeAt", "desc");
  const anyPaused = modes.some(({ paused }) => paused);
  const chats = (await run(sql, anyPaused ? newest : newest.limit(limit))).map((chat) => ({
    ...{ mode: null, paused: null, ...chat },
    ...byChat.get(`${chat.binding} ${withoutService(chat.id)}`),
  }));
  return chats.sort((a, b) => Number(!a.paused) - Number(!b.paused)).slice(0, limit);
}
