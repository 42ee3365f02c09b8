import { sql as raw } from "kysely";
import { limits } from "../support/limits.js";
import { DAY } from "../support/time.js";
import { NOTICE } from "./entries.js";
import type { Journal } from "./journal.js";
import { deleteExpiredFiles } from "./linked-files.js";
import { query, run, type Sql } from "./sql.js";

/** Small enough that no write waits long behind it. */
const BATCH = 200;
/** A dead letter needs a person, who may be away. */
const DEAD_LETTER_MS = 30 * DAY;
/** A quiet chat's record is small, and says which account and line the person uses. */
const QUIET_CHAT_MS = 365 * DAY;

/** Does the work in batches until one is not full, and gives how many rows it came to. */
export async function inBatches(journal: Journal, work: (tx: Sql, limit: number) => Promise<number>): Promise<number> {
  for (let total = 0; ; ) {
    const count = await journal.write((tx) => work(tx, BATCH));
    total += count;
    if (count < BATCH) return total;
  }
}

/** Deletes the work that is finished and older than the retention, so that the store stays bounded. */
export async function prune(journal: Journal, retentionMs: number, now = Date.now()): Promise<void> {
  const before = now - retentionMs;
  const deadBefore = now - Math.max(retentionMs, DEAD_LETTER_MS);
  await inBatches(journal, (tx, limit) => pruneMessages(tx, { before, deadBefore, limit }));

  await deleteExpiredFiles(journal, now);
  await journal.write(async (tx) => {
    await run(tx, query.deleteFrom("sessions").where("writtenAt", "<", before));
    await run(tx, query.deleteFrom("callers").where("at", "<", before));
    await run(tx, query.deleteFrom("audit").where("at", "<", now - limits.auditDays * DAY));
    await run(tx, query.deleteFrom("tallies").where("day", "<", new Date(before).toISOString()));
    await run(tx, query.deleteFrom("schedules").where("endedAt", "<", before));
    await run(tx, query.deleteFrom("senders").where("decision", "=", "waiting").where("lastAt", "<", before));
    const stillUsed = raw<boolean>`exists (select 1 from entries where binding = chats.binding and chat = chats.id)
      or exists (select 1 from schedules where binding = chats.binding and subject = chats.subject and "dueAt" is not null)`;
    const quiet = query
      .deleteFrom("chats")
      .where("lastAt", "<", now - QUIET_CHAT_MS)
      .where("thread", "is", null)
      .where("anchoredAt", "is", null);
    await run(tx, quiet.where(raw<boolean>`not (${stillUsed})`));
    const retired = query.selectFrom("bindings").select("id").where("retiredAt", "<", deadBefore);
    for (const table of ["cursors", "chats", "modes", "senders", "uploads"] as const)
      await run(tx, query.deleteFrom(table).where("binding", "in", retired));
  });
}

async function pruneMessages(
  tx: Sql,
  { before, deadBefore, limit }: { before: number; deadBefore: number; limit: number },
): Promise<number> {
  const old = query
    .selectFrom("messages")
    .select("id")
    .where("wiped", "in", [0, 1])
    .where("finishedAt", "<", before)
    .where((is) => is.or([is("state", "!=", "dead"), is("finishedAt", "<", deadBefore)]));
  const ids = (await run(tx, old.limit(limit))).map(({ id }) => id);
  if (ids.length === 0) return 0;
  // The record may outlast them, so it takes over what became of each.
  const fate = (column: string) => raw<string>`case when entries.state is not null then entries.${raw.ref(column)} else
    (select coalesce(turn.${raw.ref(column)}, own.${raw.ref(column)}) from messages own
      left join messages turn on turn.id = own.parent where own.id = entries.message) end`;
  const isNotice = raw`(select origin from messages own where own.id = entries.message) = 'system'`;
  const reason = raw<string>`case when ${isNotice} then ${raw.lit(NOTICE)} else ${fate("reason")} end`;
  await run(
    tx,
    query
      .updateTable("entries")
      .set({ message: null, state: fate("state"), reason })
      .where("message", "in", ids),
  );
  await run(tx, query.deleteFrom("messages").where("id", "in", ids));
  return ids.length;
}
