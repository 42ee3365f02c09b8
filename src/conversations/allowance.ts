/** The counts behind the daily caps. A person's go over all of their addresses, and by their own day. */

import type { Account } from "../accounts/context.js";
import type { Facts } from "../policy/facts.js";
import { localDate, timeZoneOf } from "../policy/local-time.js";
import { addToCounter, countOf } from "../store/counters.js";
import type { Tx } from "../store/events.js";
import type { Subject } from "../store/ids.js";
import type { Sql } from "../store/sql.js";
import type { CounterName } from "../store/tables.js";
import { addressesOf } from "./chat-id.js";

/** The operator is warned once this share of the account's tokens is used. */
const LOW_AT = 0.8;

export interface Allowance {
  day: string;
  used: NonNullable<Facts["usedToday"]>;
  /** Counts one more turn. */
  spend(tx: Tx): Promise<unknown>;
}

function isCapped({ settings }: Account, subject: Subject): boolean {
  return subject !== "" && !settings.owner.includes(subject);
}

function counterOf({ binding, settings }: Account, name: CounterName, subject: Subject) {
  return { binding: binding.id, name, subject, day: localDate(Date.now(), timeZoneOf(settings, subject)) };
}

/** `subject` is empty for a turn that no person's caps apply to. */
export async function allowanceOf(
  sql: Sql,
  account: Account,
  name: "turns" | "reminder_turns",
  subject: Subject,
): Promise<Allowance> {
  const { settings } = account;
  const count = (counter: CounterName, whose: Subject): Promise<number> =>
    countOf(sql, { ...counterOf(account, counter, whose), subjects: addressesOf(settings, whose) });
  const turns = counterOf(account, name, subject);
  const used: Allowance["used"] = {};
  if (settings.turnsPerDay > 0 && isCapped(account, subject)) used.turnsPerDay = await count(name, subject);
  if (settings.tokensPerDay > 0 && isCapped(account, subject)) used.tokensPerDay = await count("tokens", subject);
  if (settings.accountTokensPerDay > 0) used.accountTokensPerDay = await count("tokens", "");
  return {
    day: turns.day,
    used,
    spend: async (tx) => "turnsPerDay" in used && addToCounter(tx, { ...turns, count: 1 }),
  };
}

/** Tokens are counted even without a cap, so that a cap which is set later in the day starts from the real total. */
export async function spendTokens(tx: Tx, account: Account, subject: Subject, count: number): Promise<void> {
  if (subject) await addToCounter(tx, { ...counterOf(account, "tokens", subject), count });
  const total = (await addToCounter(tx, { ...counterOf(account, "tokens", ""), count }))?.count ?? 0;
  const hasPassed = (mark: number): boolean => total - count < mark && total >= mark;
  const cap = account.settings.accountTokensPerDay;
  if (hasPassed(cap)) tx.emit({ type: "tokens.spent", binding: account.binding.id });
  else if (hasPassed(cap * LOW_AT)) tx.emit({ type: "tokens.low", binding: account.binding.id });
}
