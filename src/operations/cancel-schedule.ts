import type { Binding } from "../store/bindings.js";
import type { ScheduleId } from "../store/ids.js";
import { endSchedules } from "../store/schedules.js";
import { UserError } from "../support/errors.js";
import { defineOperation } from "./operation.js";

/** Whether the schedule is the caller's to cancel is for the caller to check. */
export const cancelSchedule = defineOperation("chat", async (tx, { binding }: { binding: Binding }, id: ScheduleId) => {
  if ((await endSchedules(tx, { binding: binding.id, id })) === 0)
    throw new UserError(`Schedule ${id} has already fired or been cancelled.`, { kind: "wrong_state" });
});
