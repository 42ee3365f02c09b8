/** Events that wait in the journal until their subscriber has passed them on. */

import type { Selectable } from "kysely";
import type { Sql } from "../store/sql.js";
import { query, run } from "../store/sql.js";
import type { Tables } from "../store/tables.js";

export type StoredEvent = Selectable<Tables["events"]>;

const AT_ONCE = 1000;

export async function storeEvent(tx: Sql, event: Pick<StoredEvent, "subscriber" | "topic" | "data">): Promise<void> {
  await run(tx, query.insertInto("events").values({ ...event, at: Date.now(), dueAt: 0 }));
}

/** Oldest first. */
export function waitingEvents(sql: Sql, subscriber: string): Promise<StoredEvent[]> {
  return run(
    sql,
    query.selectFrom("events").selectAll().where("subscriber", "=", subscriber).orderBy("id").limit(AT_ONCE),
  );
}

/** Gives how many it put off. With `ifDue` that claims them, since another replica then finds them not due. */
export async function putOffEvents(tx: Sql, ids: number[], dueAt: number, { ifDue = false } = {}): Promise<number> {
  const update = query.updateTable("events").set({ dueAt }).where("id", "in", ids);
  return (await run(tx, (ifDue ? update.where("dueAt", "<=", Date.now()) : update).returning("id"))).length;
}

export async function deleteEvents(tx: Sql, ids: number[]): Promise<void> {
  await run(tx, query.deleteFrom("events").where("id", "in", ids));
}
