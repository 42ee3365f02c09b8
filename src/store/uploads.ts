import type { BindingId, ChatId } from "./ids.js";
import { first, query, run, type Sql } from "./sql.js";
import type { Tables } from "./tables.js";

export async function noteUpload(tx: Sql, upload: Omit<Tables["uploads"], "at">): Promise<void> {
  await run(
    tx,
    query
      .insertInto("uploads")
      .values({ ...upload, at: Date.now() })
      .onConflict((conflict) => conflict.doNothing()),
  );
}

export function uploadIn(
  sql: Sql,
  { binding, chats }: { binding: BindingId; chats: ChatId[] },
  ref: string,
): Promise<Tables["uploads"] | undefined> {
  return first(
    sql,
    query
      .selectFrom("uploads")
      .selectAll()
      .where("ref", "=", ref)
      .where("binding", "=", binding)
      .where("chat", "in", chats),
  );
}
