import type { AccountContext } from "../accounts/context.js";
import { queuedIn } from "../store/queues.js";
import { advanceSchedule, type PendingSchedule, pendingSchedules } from "../store/schedules.js";
import type { Sql } from "../store/sql.js";
import { limits } from "../support/limits.js";
import { Loop, UNTIL_WOKEN } from "../support/loop.js";
import { MINUTE } from "../support/time.js";
import { type Conversation, conversationWith } from "./conversation.js";
import { prompt } from "./inbox.js";
import { whereToAnswer } from "./joining.js";
import { quietUntil } from "./local-time.js";
import { enqueue, type OutboundOrigin } from "./outbox.js";
import { contentOf, nextRun } from "./schedules.js";

const FIRED_AT_ONCE = 100;
/** Timers stand still while a laptop sleeps, and the clock may be set. */
const LONGEST_SLEEP_MS = MINUTE;

/** Sleeps until the account's next schedule is due. Wake it when one is added. */
export function scheduler(context: AccountContext): Loop {
  const { sql, wake, write } = context;
  const next = (limit: number): Promise<PendingSchedule[]> =>
    pendingSchedules(sql, { binding: context.binding.id, limit });
  const conversationFor = ({ origin, chat }: PendingSchedule): Promise<Conversation> =>
    origin === "agent" ? whereToAnswer(sql, context, chat) : conversationWith(sql, context, chat);

  return new Loop(async () => {
    const [soonest] = await next(1);
    if (!soonest) return UNTIL_WOKEN;
    if (soonest.dueAt > Date.now()) return Math.min(soonest.dueAt - Date.now(), LONGEST_SLEEP_MS);
    const due = (await next(FIRED_AT_ONCE)).filter(({ dueAt }) => dueAt <= Date.now());
    const placed = await Promise.all(due.map(async (each) => ({ each, conversation: await conversationFor(each) })));
    // The writes are asked for together, and so keep the order in which they were due.
    await Promise.all(
      placed.map(async ({ each, conversation }) => {
        await write((tx) => fire(tx, conversation, each));
        wake(contentOf(each).prompt ? "in" : "out", conversation.chat);
      }),
    );
    return 0;
  }, context);
}

/** Its next time is set in the transaction that queues this one, so it fires once whatever crashes. */
async function fire(tx: Sql, conversation: Conversation, schedule: PendingSchedule): Promise<void> {
  const { text, files, prompt: note } = contentOf(schedule);
  const { dueAt: wantedAt, every } = schedule;
  const by = schedule.origin as OutboundOrigin;
  const key = every ? `${schedule.key}@${wantedAt}` : schedule.key;
  // A prompt waits here, since in the inbox it would hold up the person's own texts.
  const heldUntil = note && by !== "agent" ? quietUntil(conversation.settings, conversation.subject) : undefined;
  const isStillDue = await advanceSchedule(tx, schedule, heldUntil ?? nextRun(schedule, Date.now()));
  if (!isStillDue || heldUntil || (every && (await lastIsStillQueued(tx, conversation, schedule)))) return;
  if (note) await prompt(tx, conversation, "schedule", { key, note, by, wantedAt });
  else
    await enqueue(tx, conversation, "schedule", {
      key,
      text,
      files,
      wantedAt,
      asItIs: by === "agent",
      unasked: by !== "agent",
    });
}

/** So that a repeating one does not pile up behind an outage. */
async function lastIsStillQueued(
  tx: Sql,
  { binding, chat }: Conversation,
  schedule: PendingSchedule,
): Promise<boolean> {
  const queue = { binding: binding.id, chat, direction: contentOf(schedule).prompt ? "in" : "out" } as const;
  return (await queuedIn(tx, queue, limits.pageSize)).some(({ key }) => key.startsWith(`${schedule.key}@`));
}
