/**
 * `newChatsPerDay`. A first text is given a place on the first day that has room, as soon as nothing else holds it. So
 * its sender learns at once when it will go. One that misses its day needs a new place.
 */

import type { Account } from "../accounts/context.js";
import type { Decision, Facts } from "../policy/facts.js";
import { localDate, startOfDay } from "../policy/local-time.js";
import { maySend } from "../policy/policy.js";
import { chatsWith } from "../store/chats.js";
import { addToCounter, countersFrom } from "../store/counters.js";
import type { Tx } from "../store/events.js";
import { hasSentIn } from "../store/sent-entries.js";
import type { Sql } from "../store/sql.js";
import { DAY } from "../support/time.js";
import { identityOf } from "./chat-id.js";
import type { Conversation } from "./conversation.js";

const COUNTER = "new_chats:";

type Write = <Result>(work: (tx: Tx) => Promise<Result>) => Promise<Result>;

/** What the policy decides on a message in the outbox. A first text that could otherwise go is given its place. */
export async function decideSend(
  { sql, write }: { sql: Sql; write: Write },
  conversation: Conversation,
  facts: Facts & { event?: string },
): Promise<Decision> {
  const decision = maySend(facts);
  const isAnswer = facts.origin === "system" || facts.session || facts.event;
  if (!("go" in decision) || isAnswer || !(await isNewChat(sql, conversation))) return decision;

  const { binding, settings, chat, subject } = conversation;
  const counter = { binding: binding.id, name: `${COUNTER}${identityOf(settings, chat).line ?? ""}` as const };
  const today = localDate(facts.now, settings.timeZone);
  for (;;) {
    const counts = await countersFrom(sql, { ...counter, subjects: ["", subject], day: today });
    const has = (whose: string, day: string): number =>
      counts.find((each) => each.subject === whose && each.day === day)?.count ?? 0;
    let day = today;
    while (!has(subject, day) && has("", day) >= settings.newChatsPerDay) day = dayAfter(day);
    const placed = maySend({ ...facts, mayStartChatAt: day === today ? 0 : startOfDay(day, settings.timeZone) });
    if (has(subject, day) || "drop" in placed) return placed;

    // A raised limit moves it forward from the day that it had.
    const former = counts.find((each) => each.subject === subject && each.count > 0)?.day;
    const isTaken = await write(async (tx) => {
      const add = (whose: string, on: string, count: number) =>
        addToCounter(tx, { ...counter, subject: whose, day: on, count });
      // Another replica may have taken the last place since it was counted.
      if (((await add("", day, 1))?.count ?? 0) > settings.newChatsPerDay) return void (await add("", day, -1));
      await add(subject, day, 1);
      for (const whose of ["", subject]) if (former) await add(whose, former, -1);
      if (day !== today) tx.emit({ type: "new_chats.spent", binding: binding.id });
      return true;
    });
    if (isTaken) return placed;
  }
}

/** Whether they have never written, and we have never got a text to them. */
async function isNewChat(
  sql: Sql,
  { binding, settings, kind, subject, stored, decision }: Conversation,
): Promise<boolean> {
  if (settings.newChatsPerDay === 0 || kind === "group" || stored?.activeAt || decision === "waiting") return false;
  for (const { id: chat, activeAt } of await chatsWith(sql, binding.id, subject))
    if (activeAt > 0 || (await hasSentIn(sql, { binding: binding.id, chat }))) return false;
  return true;
}

function dayAfter(day: string): string {
  return new Date(Date.parse(day) + DAY).toISOString().slice(0, 10);
}

/** Reads the totals of all accounts at once, and gives a way to look up one's. */
export async function newChatCounts(
  sql: Sql,
  accounts: Account[],
): Promise<(binding: { id: number }) => { newChatsLeft?: number; newChatsWaiting?: number }> {
  const yesterday = new Date(Date.now() - DAY).toISOString().slice(0, 10);
  const totals = (await countersFrom(sql, { subjects: [""], day: yesterday })).filter(({ name }) =>
    name.startsWith(COUNTER),
  );
  const settingsOf = new Map(accounts.map(({ binding, settings }) => [binding.id, settings]));
  return ({ id }) => {
    const { newChatsPerDay, timeZone = "UTC" } = settingsOf.get(id) ?? {};
    if (!newChatsPerDay) return {};
    const today = localDate(Date.now(), timeZone);
    const own = totals.filter(({ binding }) => binding === id);
    const used = Math.max(0, ...own.filter(({ day }) => day === today).map(({ count }) => count));
    const newChatsWaiting = own.filter(({ day }) => day > today).reduce((sum, { count }) => sum + count, 0);
    return { newChatsLeft: Math.max(0, newChatsPerDay - used), newChatsWaiting };
  };
}
