/** Texts of the connector's own. Each function gives the chats to wake once it is committed. */
import type { Account } from "../accounts/context.js";
import type { ChatId } from "../store/ids.js";
import type { Sql } from "../store/sql.js";
import { shortHash } from "../support/crypto.js";
import { limits } from "../support/limits.js";
import { HOUR } from "../support/time.js";
import { type Conversation, conversationWith } from "./conversation.js";
import { enqueue, type Outgoing } from "./outbox.js";

export async function sendNotice(tx: Sql, to: Conversation, notice: Outgoing): Promise<ChatId[]> {
  // Outbox keys are unique for a whole tenant, and are shown, so this one has the binding and no address.
  const key = `notice-${to.binding.id}-${shortHash(notice.key)}`;
  return (await enqueue(tx, to, "system", { ...notice, key, asItIs: true })) ? [to.chat] : [];
}

/** Each kind has a few keys an hour, and a key is used once, so the limit holds across restarts and replicas. */
export async function notifyOwners(
  tx: Sql,
  account: Account,
  kind: "stranger" | "hand_off",
  { text, owners = account.settings.owner }: { text: string; owners?: string[] },
): Promise<ChatId[]> {
  const chats: ChatId[] = [];
  for (const owner of owners) {
    const to = await conversationWith(tx, account, owner);
    for (let slot = 0; slot < limits.noticesPerHour && !chats.includes(to.chat); slot++)
      chats.push(
        ...(await sendNotice(tx, to, {
          key: `${kind} ${owner} ${Math.floor(Date.now() / HOUR)} ${slot}`,
          text,
          unasked: true,
        })),
      );
  }
  return chats;
}

/** What an owner can text about it, if they have commands. */
export function hint({ settings }: Account, ...commands: string[]): string {
  return settings.commands ? ` Answer with ${commands.join(" or ")}` : "";
}
