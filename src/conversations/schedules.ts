/** What is to be sent, or to start a turn, at a later time. */
import { Cron } from "croner";
import { insertSchedule, type StoredSchedule } from "../store/schedules.js";
import type { Sql } from "../store/sql.js";
import { refusal, UserError } from "../support/errors.js";
import { limits } from "../support/limits.js";
import { DAY, MINUTE, SECOND } from "../support/time.js";
import { type Conversation, standingOf } from "./conversation.js";
import { causeOf, gate } from "./gate.js";
import { localTime, timeZoneOf } from "./local-time.js";
import type { ReplyFile } from "./outbox.js";

/** What fires later than this says that it is late. */
export const ON_TIME_MS = 30 * SECOND;

/** A text and its files, or a prompt. */
export interface Scheduled {
  text?: string;
  files?: ReplyFile[];
  prompt?: string;
}

export type When = { at: number } | { every: string };

export function contentOf({ content }: StoredSchedule): Scheduled {
  return JSON.parse(content);
}

/** Undefined for a repeat of the key. Publish `scheduled` once it is committed. */
export async function schedule(
  tx: Sql,
  conversation: Conversation,
  {
    origin,
    key,
    when,
    timeZone = timeZoneOf(conversation.settings, conversation.subject),
    ...content
  }: Scheduled & { origin: "agent" | "operator"; key: string; when: When; timeZone?: string },
): Promise<StoredSchedule | undefined> {
  const { binding, chat, subject } = conversation;
  const standing = await standingOf(tx, conversation, { queuedAt: Date.now() });
  const verdict = gate(standing, origin);
  if (verdict === "refuse" || verdict === "withhold") throw refusal(causeOf(standing), "wrong_state");

  const [every, dueAt] = "every" in when ? [when.every, firstRun(when.every, timeZone)] : [null, Math.round(when.at)];
  if (!(dueAt < Date.now() + limits.scheduleYears * 366 * DAY))
    throw new UserError(`That is more than ${limits.scheduleYears} years away.`);
  const row = { binding: binding.id, chat, subject, key, origin, every, timeZone, dueAt, createdAt: Date.now() };
  return insertSchedule(tx, { ...row, content: JSON.stringify(content) });
}

/** By the wall clock in its zone. Undefined for one that does not repeat. */
export function nextRun(
  { every, timeZone }: Pick<StoredSchedule, "every" | "timeZone">,
  after: number,
): number | undefined {
  return every ? new Cron(every, { timezone: timeZone }).nextRun(new Date(after))?.getTime() : undefined;
}

function firstRun(every: string, timezone: string): number {
  let runs: number[] = [];
  try {
    // With a colon, the library would take it for a date.
    if (!every.includes(":")) runs = new Cron(every, { timezone }).nextRuns(30).map(Number);
  } catch {
    // Refused below.
  }
  const [first] = runs;
  if (!first)
    throw new UserError('`every` must be a cron pattern of five fields that has a next time, such as "0 9 * * 1-5".');
  if (runs.some((at, index) => index > 0 && at - (runs[index - 1] ?? 0) < limits.repeatEveryMinutes * MINUTE))
    throw new UserError(`That repeats too often. The limit is every ${limits.repeatEveryMinutes} minutes.`);
  return first;
}

export function requireFuture(at: number, timeZone: string): number {
  if (at > Date.now()) return at;
  throw new UserError(`That time is in the past. It is now ${localTime(Date.now(), timeZone)} in ${timeZone}.`);
}
