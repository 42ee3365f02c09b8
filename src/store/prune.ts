import { DAY } from "../support/time.js";
import type { Journal } from "./journal.js";
import { query, run, type Sql } from "./sql.js";

/** Small enough that no write waits long behind it. */
const BATCH = 500;
/** A dead letter needs a person, who may be away. */
const DEAD_LETTER_MS = 30 * DAY;
/** A quiet chat's record is small, and says which account and line the person uses. */
const QUIET_CHAT_MS = 365 * DAY;

/** Deletes what is finished and older than the retention, so that the store stays bounded. */
export async function prune(journal: Journal, retentionMs: number, now = Date.now()): Promise<void> {
  const before = now - retentionMs;
  const deadBefore = now - Math.max(retentionMs, DEAD_LETTER_MS);
  while ((await journal.write((tx) => pruneMessages(tx, before, deadBefore))) === BATCH);

  for (const { token } of await run(
    journal.sql,
    query.selectFrom("files").select("token").where("expiresAt", "<", now),
  )) {
    await journal.write(async (tx) => {
      await run(tx, query.deleteFrom("fileChunks").where("token", "=", token));
      await run(tx, query.deleteFrom("files").where("token", "=", token));
    });
  }

  await journal.write(async (tx) => {
    await run(tx, query.deleteFrom("sessions").where("writtenAt", "<", before));
    await run(tx, query.deleteFrom("senders").where("decision", "=", "waiting").where("lastAt", "<", before));
    await run(
      tx,
      query
        .deleteFrom("chats")
        .where("activeAt", "<", now - QUIET_CHAT_MS)
        .where("thread", "is", null)
        .where("paused", "is", null),
    );
    const retired = query.selectFrom("bindings").select("id").where("retiredAt", "<", deadBefore);
    for (const table of ["cursors", "chats", "senders"] as const) {
      await run(tx, query.deleteFrom(table).where("binding", "in", retired));
    }
  });
}

async function pruneMessages(tx: Sql, before: number, deadBefore: number): Promise<number> {
  const old = query
    .selectFrom("messages")
    .select("id")
    .where("finishedAt", "<", before)
    .where((is) => is.or([is("state", "!=", "dead"), is("finishedAt", "<", deadBefore)]))
    .limit(BATCH);
  const ids = (await run(tx, query.deleteFrom("messages").where("id", "in", old).returning("id"))).map((row) => row.id);
  if (ids.length > 0) await run(tx, query.deleteFrom("bubbles").where("message", "in", ids));
  return ids.length;
}
