/** STOP and START. */
import type { AccountSettings } from "../config/account.js";
import type { Message } from "../provider/changes.js";
import type { ChatId, Subject } from "../store/ids.js";
import { type Rules, saveMark } from "../store/rules.js";
import { endSchedules } from "../store/schedules.js";
import type { Sql } from "../store/sql.js";
import { keyword } from "../support/text.js";
import type { Conversation } from "./conversation.js";
import { skipWaiting } from "./inbox.js";
import { tell } from "./notices.js";
import { withholdQueued } from "./outbox.js";

const LONGEST_KEYWORD = 100;

/** START works even if `optOut` has since left the config, as the opt-out itself does. */
export function wishIn(
  { chat, text }: Message,
  { optOut }: AccountSettings,
  { optedOut }: Rules,
): "opt_out" | "opt_in" | undefined {
  if (chat.type !== "dm" || !(optOut || optedOut) || text.length > LONGEST_KEYWORD) return undefined;
  const said = keyword(text);
  if (optedOut) return said === "start" ? "opt_in" : undefined;
  return optOut?.words.some((word) => keyword(word) === said) ? "opt_out" : undefined;
}

/** It holds at each of their addresses in `people`. */
function addressesOf({ settings, subject }: Conversation): Subject[] {
  return settings.personAt.get(subject)?.addresses ?? [subject];
}

/** `key` is for the confirmation. Without one they get none. */
export async function optOut(tx: Sql, conversation: Conversation, key: string | undefined): Promise<ChatId[]> {
  const binding = conversation.binding.id;
  const addresses = addressesOf(conversation);
  for (const subject of addresses) {
    await saveMark(tx, binding, subject, { optedOut: 1 });
    await endSchedules(tx, { binding, subject });
  }
  await withholdQueued(tx, binding, addresses, "opted_out");
  await skipWaiting(tx, binding, addresses, { reason: "opted_out" });
  return key
    ? tell(tx, conversation, { key, text: conversation.settings.optOut?.confirmation, passesAs: "confirmation" })
    : [];
}

export async function optIn(tx: Sql, conversation: Conversation): Promise<ChatId[]> {
  for (const subject of addressesOf(conversation))
    await saveMark(tx, conversation.binding.id, subject, { optedOut: 0 });
  return [];
}
