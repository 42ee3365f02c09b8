/** `turnsPerDay`: what one sender can cost. */
import type { Account } from "../accounts/context.js";
import type { ChatId } from "../store/ids.js";
import type { Sql } from "../store/sql.js";
import { countTurn, turnsOn } from "../store/tallies.js";
import type { Conversation } from "./conversation.js";
import type { Received } from "./inbox.js";
import { localTime, timeZoneOf } from "./local-time.js";
import { sendNotice } from "./notices.js";

const NOTICE = "You have reached today's limit of messages. Please write again tomorrow.";

function tallyOf({ binding, settings }: Account, sender: string): Parameters<typeof countTurn>[1] {
  return { binding: binding.id, sender, day: localTime(Date.now(), timeZoneOf(settings, sender)).split(" ")[1] ?? "" };
}

/** Undefined for a message that no limit applies to. */
export function payerOf({ settings }: Account, { change, byOwner }: Received): string | undefined {
  const isFree =
    byOwner || settings.owner.includes(change.sender) || (change.kind === "prompt" && change.by !== "agent");
  return settings.turnsPerDay > 0 && !isFree ? change.sender || undefined : undefined;
}

export async function isSpent(sql: Sql, account: Account, sender: string): Promise<boolean> {
  return (await turnsOn(sql, tallyOf(account, sender))) >= account.settings.turnsPerDay;
}

export function spendTurn(tx: Sql, account: Account, sender: string): Promise<void> {
  return countTurn(tx, tallyOf(account, sender));
}

/** Once a day. */
export function tellSpent(tx: Sql, conversation: Conversation, sender: string): Promise<ChatId[]> {
  return sendNotice(tx, conversation, { key: `spent ${sender} ${tallyOf(conversation, sender).day}`, text: NOTICE });
}
