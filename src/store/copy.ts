import { sql as raw } from "kysely";
import { UserError } from "../support/errors.js";
import { decode, inState, updateMessage } from "./messages.js";
import { takeTurn } from "./migrations.js";
import { putRecord, type RegistryContents } from "./registry.js";
import { query, run, type Sql } from "./sql.js";
import type { Store } from "./store.js";
import type { Tables } from "./tables.js";

/** Every table that outlives a process, with its primary key. */
const KEYS: Record<Exclude<keyof Tables, "meta" | "replicas" | "registry">, string[]> = {
  bindings: ["id"],
  cursors: ["binding", "line"],
  messages: ["id"],
  bubbles: ["message", "part"],
  chats: ["binding", "id"],
  sessions: ["binding", "chat", "id"],
  senders: ["binding", "subject"],
  files: ["token"],
  fileChunks: ["token", "part"],
};

type Table = keyof typeof KEYS;
type Row = Record<string, unknown>;

/**
 * Copies one consistent state of a store into an empty one, of either kind. `adjust` runs in the
 * same transaction, so the copy never exists without it. Gives the number of messages.
 */
export async function copyStore(from: Store, to: Store, adjust?: (tx: Sql) => Promise<void>): Promise<number> {
  const registry = await from.registry.read();
  const existing = await to.registry.read();
  const messages = await from.database.snapshot((source) =>
    to.database.transaction(async (target) => {
      await takeTurn(target);
      const used = await run(target, query.selectFrom("bindings").select("id").limit(1));
      if (used.length > 0 || Object.keys(existing.registrations).length > 0) {
        throw new UserError("The destination already holds data. Copy into an empty database or folder.");
      }
      if (to.shared) await target.execute("set local idle_in_transaction_session_timeout = 0", []);
      const counts = new Map<Table, number>();
      for (const table of Object.keys(KEYS) as Table[]) counts.set(table, await copyTable(source, target, table));
      await run(target, query.updateTable("bindings").set({ holder: null, lease: null }));
      await adjust?.(target);
      if (to.shared) await finishPostgres(target, registry);
      return counts.get("messages") ?? 0;
    }),
  );
  if (!to.shared) for (const [kind, key, value] of records(registry)) await to.registry.put(kind, key, value);
  return messages;
}

/**
 * For a backup. By the time it is restored, what is under way now will have been sent, and the
 * transcripts will hold replies that it knows nothing of. Neither may go out again by itself.
 */
export async function forgetWhatWillHaveGone(tx: Sql): Promise<void> {
  const underWay = query
    .selectFrom("messages")
    .selectAll()
    .where(inState("queued"))
    .where((is) => is.or([is("direction", "=", "out"), is("progress", "is not", null)]));
  const detail =
    "It was under way when the backup was made, and may have gone since. Look at the chat before retrying it.";
  for (const row of await run(tx, underWay))
    await updateMessage(tx, decode(row), { state: "dead", reason: "restored", detail });
  await run(tx, query.deleteFrom("sessions"));
}

function records(registry: RegistryContents) {
  return (["registrations", "accounts"] as const).flatMap((kind) =>
    Object.entries(registry[kind]).map(([key, value]) => [kind, key, value] as const),
  );
}

async function finishPostgres(target: Sql, registry: RegistryContents): Promise<void> {
  for (const [kind, key, value] of records(registry)) await putRecord(target, kind, key, value);
  for (const table of ["bindings", "messages"]) {
    await target.execute(`select setval(pg_get_serial_sequence('${table}', 'id'), max(id)) from ${table}`, []);
  }
}

async function copyTable(source: Sql, target: Sql, table: Table): Promise<number> {
  const key = KEYS[table];
  const columns = raw.join(key.map((name) => raw.ref(name)));
  const pageSize = table === "fileChunks" ? 8 : 500;
  let copied = 0;
  let last: Row | undefined;
  for (;;) {
    let select = query.selectFrom(table).selectAll().orderBy(columns).limit(pageSize);
    if (last) select = select.where(raw<boolean>`(${columns}) > (${raw.join(key.map((name) => last?.[name]))})`);
    const rows: Row[] = await run(source, select);
    if (rows.length === 0) return copied;
    for (const row of rows) if (row.data instanceof ArrayBuffer) row.data = Buffer.from(row.data);
    await run(target, query.insertInto(table).values(rows));
    copied += rows.length;
    last = rows.at(-1);
  }
}
