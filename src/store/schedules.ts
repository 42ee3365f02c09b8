import type { Insertable, Selectable } from "kysely";
import type { BindingId, ChatId, ScheduleId, Subject } from "./ids.js";
import { expireLinkedFiles, storedIn } from "./linked-files.js";
import { first, query, run, type Sql } from "./sql.js";
import type { Origin, SchedulesTable } from "./tables.js";

export type StoredSchedule = Selectable<SchedulesTable>;
export type PendingSchedule = StoredSchedule & { dueAt: number };

/** Undefined if the key was taken. */
export function insertSchedule(tx: Sql, schedule: Insertable<SchedulesTable>): Promise<StoredSchedule | undefined> {
  const insert = query.insertInto("schedules").values(schedule);
  return first(tx, insert.onConflict((conflict) => conflict.columns(["binding", "key"]).doNothing()).returningAll());
}

export function findSchedule(sql: Sql, binding: BindingId, key: string): Promise<StoredSchedule | undefined> {
  return first(sql, query.selectFrom("schedules").selectAll().where("binding", "=", binding).where("key", "=", key));
}

export function getSchedule(sql: Sql, id: ScheduleId): Promise<StoredSchedule | undefined> {
  return first(sql, query.selectFrom("schedules").selectAll().where("id", "=", id));
}

export interface ScheduleFilter {
  binding: BindingId;
  subjects?: Subject[];
  chats?: ChatId[];
  origin?: Origin;
  after?: Pick<PendingSchedule, "id" | "dueAt">;
  limit: number;
}

/** Soonest first. */
export function pendingSchedules(
  sql: Sql,
  { binding, subjects, chats, origin, after, limit }: ScheduleFilter,
): Promise<PendingSchedule[]> {
  let select = query.selectFrom("schedules").selectAll().where("binding", "=", binding).where("dueAt", "is not", null);
  if (subjects) select = select.where("subject", "in", subjects);
  if (chats) select = select.where("chat", "in", chats);
  if (origin) select = select.where("origin", "=", origin);
  if (after)
    select = select
      .where("dueAt", ">=", after.dueAt)
      .where((is) => is.or([is("dueAt", ">", after.dueAt), is("id", ">", after.id)]));
  return run(sql, select.orderBy("dueAt").orderBy("id").limit(limit).$narrowType<{ dueAt: number }>());
}

/** Gives a schedule its next time, or ends it. False if it was cancelled or has fired since it was read. */
export async function advanceSchedule(
  tx: Sql,
  { id, dueAt }: PendingSchedule,
  nextAt: number | undefined,
): Promise<boolean> {
  const update = query.updateTable("schedules").set(nextAt === undefined ? ended() : { dueAt: nextAt });
  return (await run(tx, update.where("id", "=", id).where("dueAt", "=", dueAt).returning("id"))).length > 0;
}

/** Ends one schedule, a person's, or all of a binding's, with their files. Gives how many were pending. */
export async function endSchedules(
  tx: Sql,
  { binding, subject, id }: { binding: BindingId; subject?: Subject; id?: ScheduleId },
): Promise<number> {
  let select = query.selectFrom("schedules").where("binding", "=", binding).where("dueAt", "is not", null);
  if (subject !== undefined) select = select.where("subject", "=", subject);
  if (id !== undefined) select = select.where("id", "=", id);
  const withFiles = await run(tx, select.select("content").where("content", "like", '%"stored"%'));
  for (const { content } of withFiles) await expireLinkedFiles(tx, storedIn(content));
  return (
    await run(tx, query.updateTable("schedules").set(ended()).where("id", "in", select.select("id")).returning("id"))
  ).length;
}

/** Its key stays, to weed out a repeat, and its words go. */
function ended(): Pick<StoredSchedule, "dueAt" | "endedAt" | "content"> {
  return { dueAt: null, endedAt: Date.now(), content: "{}" };
}
