import type { Stored } from "../store/messages.js";
import { isUnderWay } from "../store/messages.js";
import { updateMessage } from "../store/update-message.js";
import { UserError } from "../support/errors.js";
import { defineOperation } from "./operation.js";

/** The message's account may have been removed, so the target names only its tenant. */
export const dropMessage = defineOperation("operate", async (tx, _of: { binding: { tenant: string } }, row: Stored) => {
  const { id, state, binding, chat, direction, phase } = row;
  if (state !== "queued" && state !== "dead" && state !== "held")
    throw new UserError(`Message ${id} is already ${state}.`, { kind: "wrong_state" });
  const mayHaveGone = direction === "out" && (isUnderWay(row) || phase === "unknown");
  await updateMessage(tx, row, {
    state: "skipped",
    reason: "dropped",
    detail: mayHaveGone ? "It may have been sent all the same." : undefined,
  });
  if (binding) tx.emit({ type: "chat.changed", binding, chat });
});
