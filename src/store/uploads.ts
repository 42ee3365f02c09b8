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

/** Talon keeps equal files once, so someone else may have sent this one too. */
export async function isUploadOfOthers(sql: Sql, ref: string, senders: string[]): Promise<boolean> {
  return (
    (await first(
      sql,
      query.selectFrom("uploads").select("ref").where("ref", "=", ref).where("sender", "not in", senders).limit(1),
    )) !== undefined
  );
}

export async function unlistUpload(tx: Sql, ref: string, senders: string[]): Promise<void> {
  await run(tx, query.deleteFrom("uploads").where("ref", "=", ref).where("sender", "in", senders));
}
