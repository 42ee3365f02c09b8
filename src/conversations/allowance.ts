/** The counts behind `turnsPerDay`. They go by the person, over all of their addresses and in their own day. */

import type { Account } from "../accounts/context.js";
import { localDate, timeZoneOf } from "../policy/local-time.js";
import { addToCounter, countOf } from "../store/counters.js";
import type { Tx } from "../store/events.js";
import type { Subject } from "../store/ids.js";
import type { Sql } from "../store/sql.js";
import type { CounterName } from "../store/tables.js";
import { addressesOf } from "./chat-id.js";

export interface Allowance {
  day: string;
  /** How much of today's has been used. */
  used: number;
  spend(tx: Tx): Promise<unknown>;
}

/** Undefined for someone whom no cap applies to. */
export async function allowanceOf(
  sql: Sql,
  { binding, settings }: Account,
  name: CounterName,
  subject: Subject,
): Promise<Allowance | undefined> {
  const subjects = addressesOf(settings, subject);
  if (settings.turnsPerDay === 0 || !subject || settings.owner.includes(subject)) return undefined;
  const counter = { binding: binding.id, name, day: localDate(Date.now(), timeZoneOf(settings, subject)) };
  return {
    day: counter.day,
    used: await countOf(sql, { ...counter, subjects }),
    spend: (tx) => addToCounter(tx, { ...counter, subject, count: 1 }),
  };
}
