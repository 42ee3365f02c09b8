/** What is left of a tenant that has been removed. */

import { sql as raw } from "kysely";
import type { Journal } from "./journal.js";
import { deleteExpiredFiles, expireLinkedFiles, storedIn } from "./linked-files.js";
import { inPieces } from "./personal-data.js";
import { query, run, type Sql } from "./sql.js";
import { scrub } from "./sqlite.js";
import { closeUsage } from "./usage.js";

const BY_BINDING = [
  "cursors",
  "chats",
  "modes",
  "marks",
  "tallies",
  "sessions",
  "callers",
  "senders",
  "schedules",
  "uploads",
] as const;

/** No tenant can have this id, so one that is later given the old id sees nothing of its namesake's. */
export function formerTenant(id: string): string {
  return `${id}~removed`;
}

export async function detachTenant(tx: Sql, id: string): Promise<void> {
  // The keys that its programs chose are free again.
  const sent = query
    .updateTable("messages")
    .where("binding", "in", query.selectFrom("bindings").select("id").where("tenant", "=", id))
    .where("direction", "=", "out")
    .where("origin", "!=", "agent");
  await run(tx, sent.set({ scope: raw`'out:' || binding` }));
  for (const table of ["bindings", "audit"] as const)
    await run(
      tx,
      query
        .updateTable(table)
        .set({ tenant: formerTenant(id) })
        .where("tenant", "=", id),
    );
  await run(tx, query.deleteFrom("tokens").where("tenant", "=", id));
}

/** Gives how many messages and entries went. The audit log and the counts of usage stay. */
export async function purge(journal: Journal, id: string): Promise<number> {
  const theirs = query.selectFrom("bindings").select("id").where("tenant", "=", formerTenant(id));
  const withFiles = query
    .selectFrom("messages")
    .select("body")
    .where("binding", "in", theirs)
    .where("direction", "=", "out")
    .where("body", "like", '%"stored"%');
  const uploads = await run(journal.sql, query.selectFrom("uploads").select("ref").where("binding", "in", theirs));
  const stored = [
    ...uploads.map(({ ref }) => ref),
    ...(await run(journal.sql, withFiles)).flatMap(({ body }) => storedIn(body)),
  ];
  for (const tokens of inPieces(stored)) await journal.write((tx) => expireLinkedFiles(tx, tokens));
  await deleteExpiredFiles(journal);
  const bindings = (await run(journal.sql, theirs)).map((binding) => binding.id);
  await journal.write((tx) => closeUsage(tx, bindings));
  let count = 0;
  for (const table of ["entries", "messages"] as const) {
    const rows = await run(journal.sql, query.selectFrom(table).select("id").where("binding", "in", theirs));
    for (const piece of inPieces(rows))
      await journal.write((tx) =>
        run(
          tx,
          query.deleteFrom(table).where(
            "id",
            "in",
            piece.map((row) => row.id),
          ),
        ),
      );
    count += rows.length;
  }
  await journal.write(async (tx) => {
    for (const table of BY_BINDING) await run(tx, query.deleteFrom(table).where("binding", "in", theirs));
  });
  await scrub(journal.sql);
  return count;
}
