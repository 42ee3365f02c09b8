import type { Account } from "../accounts/context.js";
import { applyPolicy } from "../conversations/control.js";
import { wipe } from "../conversations/forget.js";
import { releaseHeld } from "../conversations/people.js";
import { causeOf } from "../policy/reasons.js";
import { pendingCalls } from "../store/drafts.js";
import type { Stored } from "../store/messages.js";
import { waitingWith } from "../store/queues.js";
import { endSchedules } from "../store/schedules.js";
import type { SenderName } from "../store/senders.js";
import { deleteDecision, saveDecision } from "../store/senders.js";
import { updateMessage } from "../store/update-message.js";
import { UserError } from "../support/errors.js";
import { defineOperation } from "./operation.js";

/** Lets an address or a group in. Gives how many messages this released. */
export const allowSender = defineOperation("operate", async (tx, account: Account, sender: SenderName) => {
  await saveDecision(tx, { ...sender, binding: account.binding.id }, "allowed");
  return releaseHeld(tx, account, sender.key);
});

/** Keeps an address or a group out, in both directions. Gives how many of their messages this dropped. */
export const blockSender = defineOperation("operate", async (tx, account: Account, sender: SenderName) => {
  const binding = account.binding.id;
  await saveDecision(tx, { ...sender, binding }, "blocked");
  await endSchedules(tx, { binding, subject: sender.key, reason: "blocked" });
  const dropped: Stored[] = [];
  for (const state of ["held", "context", "queued"] as const)
    dropped.push(...(await waitingWith(tx, { binding, state, direction: "in" }, [sender.key])));
  for (const row of dropped) {
    await wipe(tx, row, { state: "skipped", reason: "blocked" });
    tx.emit({ type: "chat.changed", binding, chat: row.chat });
  }
  for (const call of await pendingCalls(tx, binding))
    if (call.hold && [call.subject, call.sender].includes(sender.key))
      await updateMessage(tx, call, { state: "withheld", ...causeOf("blocked") });
  await applyPolicy(tx, account, [sender.key]);
  return dropped.length;
});

export const forgetDecision = defineOperation("operate", async (tx, { binding }: Account, { key }: SenderName) => {
  if (await deleteDecision(tx, binding.id, key)) return;
  throw new UserError("They have been neither allowed nor blocked here. What the config says is changed there.", {
    kind: "not_found",
  });
});
