/** Texts of the connector's own. */

import type { Account } from "../accounts/context.js";
import type { Tx } from "../store/events.js";
import { shortHash } from "../support/crypto.js";
import { limits } from "../support/limits.js";
import { HOUR } from "../support/time.js";
import type { Conversation } from "./conversation.js";
import { conversationWith, saveConversation } from "./conversation.js";
import type { Outgoing } from "./outbox.js";
import { enqueue } from "./outbox.js";

/** False if one with this key was sent before. */
export async function sendNotice(tx: Tx, to: Conversation, notice: Outgoing): Promise<boolean> {
  // Outbox keys are unique for a whole tenant, and are shown, so this one has the binding and no address.
  const key = `notice-${to.binding.id}-${shortHash(notice.key)}`;
  return (await enqueue(tx, to, "system", { ...notice, key, asItIs: true })) !== undefined;
}

/**
 * Each kind has a few keys an hour, and a key is used once, so the limit holds across restarts and replicas.
 * Gives whether any owner gets this one.
 */
export async function notifyOwners(
  tx: Tx,
  account: Account,
  kind: "stranger" | "hand_off",
  { text, owners = account.settings.owner }: { text: string; owners?: string[] },
): Promise<boolean> {
  let isAnyTold = false;
  for (const owner of owners) {
    const to = await saveConversation(tx, await conversationWith(tx, account, owner));
    // After a hand-off someone is waiting for the owner, so that notice does not wait for the end of quiet hours.
    const notice = { text, unasked: kind !== "hand_off" };
    let isTold = false;
    for (let slot = 0; slot < limits.noticesPerHour && !isTold; slot++)
      isTold = await sendNotice(tx, to, {
        ...notice,
        key: `${kind} ${owner} ${Math.floor(Date.now() / HOUR)} ${slot}`,
      });
    isAnyTold ||= isTold;
  }
  return isAnyTold;
}

/** What an owner can text about it, if they have commands. */
export function hint({ settings }: Account, ...commands: string[]): string {
  return settings.commands ? ` Answer with ${commands.join(" or ")}` : "";
}
