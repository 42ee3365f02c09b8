/** STOP and START. */

import type { AccountSettings } from "../config/account.js";
import { OPT_IN_CONFIRMATION, OPT_IN_WORDS } from "../config/schema.js";
import type { Message } from "../provider/changes.js";
import type { ChatId, Subject } from "../store/ids.js";
import { type Rules, saveMark } from "../store/rules.js";
import { endSchedules } from "../store/schedules.js";
import type { Sql } from "../store/sql.js";
import { keyword } from "../support/text.js";
import type { Conversation } from "./conversation.js";
import { skipWaiting } from "./inbox.js";
import { sendNotice } from "./notices.js";
import { withholdQueued } from "./outbox.js";

const LONGEST_KEYWORD = 100;

const COURTESIES = /\b(please|pls|plz|kindly|(no |many )?thanks?( you)?|thx|ty|now|ok|okay)\b/g;
const WHAT_TO_STOP =
  /(?<=^(stop|quit|unsubscribe)) +(me|((texting|messaging|contacting)( me)?|(these |the |all )?(texts|messages)))$/;

/** Whether a text is one of these words and nothing more: "STOP, thanks" is, and "Please stop by at 5" is not. */
function isOnly(words: string[], text: string): boolean {
  const unspaced = (said: string): string => said.replaceAll(" ", "");
  const said = keyword(text);
  const bare = said.replace(COURTESIES, "").trim().replace(WHAT_TO_STOP, "");
  return words
    .map((word) => unspaced(keyword(word)))
    .some((word) => unspaced(said) === word || (bare !== "" && unspaced(bare).replaceAll(word, "") === ""));
}

/** START works even if `optOut` has since left the config, as the opt-out itself does. */
export function optOutKeyword(
  { chat, text }: Message,
  { optOut }: AccountSettings,
  { optedOut }: Rules,
): "opt_out" | "opt_in" | undefined {
  if (chat.type !== "dm" || text.length > LONGEST_KEYWORD) return undefined;
  if (optedOut) return isOnly(OPT_IN_WORDS, text) ? "opt_in" : undefined;
  return optOut && (isOnly(optOut.words, text) || /^\s*\/stop\s*$/i.test(text)) ? "opt_out" : undefined;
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
    ? sendNotice(tx, conversation, { key, text: conversation.settings.optOut?.confirmation, passesAs: "confirmation" })
    : [];
}

export async function optIn(tx: Sql, conversation: Conversation, key: string | undefined): Promise<ChatId[]> {
  for (const subject of addressesOf(conversation))
    await saveMark(tx, conversation.binding.id, subject, { optedOut: 0 });
  const text = conversation.settings.optOut?.optInConfirmation ?? OPT_IN_CONFIRMATION;
  return key ? sendNotice(tx, conversation, { key, text }) : [];
}
