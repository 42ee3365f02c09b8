import { sql as raw, type Selectable } from "kysely";
import { first, prepared, preparedOne, query, run, type Sql } from "./sql.js";
import type { ChatsTable } from "./tables.js";

export type StoredChat = Selectable<ChatsTable>;

export const noteChat = prepared(({ binding, id, type, name, peer, activeAt }: Omit<StoredChat, "thread" | "paused">) =>
  query
    .insertInto("chats")
    .values({ binding, id, type, name, peer, activeAt })
    .onConflict((conflict) =>
      conflict.columns(["binding", "id"]).doUpdateSet({ activeAt, name: raw`coalesce(excluded.name, chats.name)` }),
    ),
);

const selectChat = preparedOne(({ binding, id }: { binding: number; id: string }) =>
  query.selectFrom("chats").selectAll().where("binding", "=", binding).where("id", "=", id),
);

export function getChat(sql: Sql, binding: number, id: string): Promise<StoredChat | undefined> {
  return selectChat(sql, { binding, id });
}

/** The DM in which this person last wrote. */
export function chatWith(sql: Sql, binding: number, peer: string): Promise<StoredChat | undefined> {
  return first(
    sql,
    query
      .selectFrom("chats")
      .selectAll()
      .where("binding", "=", binding)
      .where("peer", "=", peer)
      .orderBy("activeAt", "desc")
      .limit(1),
  );
}

/** False if there is no such chat. */
export async function updateChat(
  tx: Sql,
  { binding, id }: { binding: number; id: string },
  change: Partial<Pick<StoredChat, "thread" | "paused">>,
): Promise<boolean> {
  const update = query.updateTable("chats").set(change).where("binding", "=", binding).where("id", "=", id);
  return (await run(tx, update.returning("id"))).length > 0;
}

export function listChats(sql: Sql, bindings: number[], limit: number): Promise<StoredChat[]> {
  return run(
    sql,
    query
      .selectFrom("chats")
      .selectAll()
      .where("binding", "in", [0, ...bindings])
      .orderBy(raw`paused is null`)
      .orderBy("activeAt", "desc")
      .limit(limit),
  );
}
