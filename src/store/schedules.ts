import type { BindingId, ScheduleId, Subject } from "./ids.js";
import { query, run, type Sql } from "./sql.js";

/** Ends one schedule, a person's, or all of a binding's. Gives how many were pending. */
export async function endSchedules(
  tx: Sql,
  { binding, subject, id }: { binding: BindingId; subject?: Subject; id?: ScheduleId },
): Promise<number> {
  let pending = query.updateTable("schedules").where("binding", "=", binding).where("dueAt", "is not", null);
  if (subject !== undefined) pending = pending.where("subject", "=", subject);
  if (id !== undefined) pending = pending.where("id", "=", id);
  return (await run(tx, pending.set({ dueAt: null, endedAt: Date.now(), content: "{}" }).returning("id"))).length;
}
