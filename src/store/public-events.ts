/** The stored events that other programs read. */

import { sql as raw, type Selectable } from "kysely";
import { MINUTE } from "../support/time.js";
import type { PublicEvent, Tx } from "./events.js";
import type { BindingId, MessageId } from "./ids.js";
import type { Journal } from "./journal.js";
import { globalLock, LAST_EVENT, readMeta, writeMeta } from "./meta.js";
import { inBatches } from "./prune.js";
import { columnsOf, first, preparedOne, query, run, type Sql } from "./sql.js";
import type { EventsTable } from "./tables/events.js";

export type StoredEvent = Selectable<EventsTable>;
type NewEvent = Omit<StoredEvent, "id" | "position">;

/** A provider's clock can be behind ours. */
const SKEW_MS = MINUTE;
const COLUMNS = ["binding", "chat", "subject", "sender", "type", "message", "key", "text", "data", "at"] as const;

const insertRow = preparedOne((row: NewEvent) =>
  query.insertInto("events").values(columnsOf(row, COLUMNS)).returning("id"),
);

/**
 * Stores an event for what a person wrote. Its key is that of the `Send` that they quoted, or else of the last one sent
 * before they wrote.
 */
const insertAnswer = preparedOne((row: NewEvent & { target: string | null; sentBy: number }) => {
  const isSend = raw`messages.binding = ${row.binding} and messages.subject = ${row.subject}
    and origin in ('operator', 'schedule') and (key like 'operator-%' or key like 'token-%')`;
  const key = raw<string>`coalesce(
    (select key from messages where ${isSend}
      and id = (select message from entries where binding = ${row.binding} and guid = ${row.target} limit 1)),
    (select key from messages where ${isSend} and coalesce("finishedAt", "createdAt") <= ${row.sentBy}
      and (state in ('sent', 'delivered', 'read', 'forwarded') or (state = 'queued' and phase in ('in_flight', 'in_doubt')))
      order by id desc limit 1))`;
  return query
    .insertInto("events")
    .values({ ...columnsOf(row, COLUMNS), key })
    .returning("id");
});

/** Gives the id of its row. */
export async function insertEvent(tx: Sql, event: PublicEvent & { binding: BindingId }): Promise<number> {
  const { binding, chat, subject, type, written, message = null, key = null } = event;
  const [sender, text] = [written?.sender ?? null, written?.text.toWellFormed() ?? null];
  const [target, sentBy] = [written?.target ?? null, (written?.at ?? 0) + SKEW_MS];
  const data = event.data ? JSON.stringify(event.data) : null;
  const row = { binding, chat, subject, sender, type, message, key, text, data, at: Date.now(), target, sentBy };
  const inserted = await (written ? insertAnswer : insertRow)(tx, row);
  return inserted?.id as number;
}

/**
 * Gives the committed events their positions. A row's id will not do: on PostgreSQL a lower one can commit later, and
 * a reader's cursor would have passed it. Positions follow the clock, so none is used again after a restore.
 */
export async function numberEvents(journal: Journal): Promise<void> {
  const unnumbered = query.selectFrom("events").select("id").where("position", "is", null).orderBy("id");
  if (!(await first(journal.sql, unnumbered.limit(1)))) return;
  await inBatches(journal, async (tx, limit) => {
    await globalLock(tx);
    const ids = (await run(tx, unnumbered.limit(limit))).map(({ id }) => id);
    const [lowest = 0] = ids;
    const offset = Math.max(Number((await readMeta(tx, LAST_EVENT)) ?? 0) + 1, Date.now() * 1000) - lowest;
    await run(
      tx,
      query
        .updateTable("events")
        .set({ position: raw`id + ${offset}` })
        .where("id", "in", [0, ...ids]),
    );
    await writeMeta(tx, LAST_EVENT, String(offset + (ids.at(-1) ?? 0)));
    return ids.length;
  });
}

export function getEvent(sql: Sql, id: number): Promise<StoredEvent | undefined> {
  return first(sql, query.selectFrom("events").selectAll().where("id", "=", id));
}

export interface EventFilter {
  tenant?: string;
  /** Only those of the sends whose keys begin like this, and the answers to them. */
  keyPrefix?: string;
  /** Only those that a webhook has not taken, though it has been tried. */
  undelivered?: boolean;
  after: number;
  limit: number;
}

/** Oldest first. Call `numberEvents` before. */
export function eventsAfter(
  sql: Sql,
  { tenant, keyPrefix, undelivered, after, limit }: EventFilter,
): Promise<(StoredEvent & { accountId: string })[]> {
  let select = query
    .selectFrom("events")
    .innerJoin("bindings", "bindings.id", "events.binding")
    .selectAll("events")
    .select("accountId")
    .where("position", ">", after);
  if (tenant) select = select.where("tenant", "=", tenant);
  if (keyPrefix) select = select.where("key", "like", `${keyPrefix}%`);
  if (undelivered)
    select = select.where(
      "events.id",
      "in",
      query.selectFrom("webhookDeliveries").select("event").where("error", "is not", null),
    );
  return run(sql, select.orderBy("position").limit(limit));
}

/** For a text that was unsent. `since` is a time before it came, and only narrows the search. */
export async function blankEventsOf(tx: Tx, message: MessageId, since: number): Promise<void> {
  await run(tx, query.updateTable("events").set({ text: "" }).where("at", ">=", since).where("message", "=", message));
}

/** Gives how many went. One that is still being delivered stays, unless it is older than `evenPendingBefore`. */
export async function deleteOldEvents(
  journal: Journal,
  { before, evenPendingBefore }: { before: number; evenPendingBefore: number },
): Promise<number> {
  const isPending = raw<boolean>`exists (select 1 from "webhookDeliveries"
    where event = events.id and "dueAt" is not null and "freshAt" > ${evenPendingBefore})`;
  const old = query.selectFrom("events").select("id").where("at", "<", before).where(raw<boolean>`not ${isPending}`);
  if (!(await first(journal.sql, old.limit(1)))) return 0;
  return inBatches(journal, async (tx, limit) => {
    const gone = await run(tx, query.deleteFrom("events").where("id", "in", old.limit(limit)).returning("id"));
    await run(tx, query.deleteFrom("webhookDeliveries").where("event", "in", [0, ...gone.map(({ id }) => id)]));
    return gone.length;
  });
}
