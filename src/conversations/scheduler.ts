import type { AccountContext } from "../accounts/context.js";
import { mayFire } from "../policy/policy.js";
import { decisionOn } from "../store/contact-flags.js";
import type { Tx } from "../store/events.js";
import type { Subject } from "../store/ids.js";
import { queuedIn } from "../store/queues.js";
import { advanceSchedule, endSchedules, type PendingSchedule, pendingSchedules } from "../store/schedules.js";
import type { Sql } from "../store/sql.js";
import type { Cause } from "../support/errors.js";
import { limits } from "../support/limits.js";
import { Loop, UNTIL_WOKEN } from "../support/loop.js";
import { MINUTE } from "../support/time.js";
import { allowanceOf } from "./allowance.js";
import { type Conversation, conversationWith, whereToAnswer } from "./conversation.js";
import { enqueuePrompt } from "./inbox.js";
import { noteToSelf } from "./notices.js";
import { enqueue, type OutboundOrigin } from "./outbox.js";
import { accessOf } from "./people.js";
import { contentOf, nextRun } from "./schedules.js";

const FIRED_AT_ONCE = 100;
/** Timers stand still while a laptop sleeps, and the clock may be set. */
const LONGEST_SLEEP_MS = MINUTE;

const DUE_BEFORE_RESTORE: Cause = {
  reason: "restored",
  detail: "It fell due before the backup was restored, and may have gone then. Retry it if it is still wanted.",
};

/** Sleeps until the account's next schedule is due. Wake it when one is added. */
export function scheduler(context: AccountContext): Loop {
  const { sql, write } = context;
  return new Loop(async () => {
    const soonest = await pendingSchedules(sql, { binding: context.binding.id, limit: FIRED_AT_ONCE });
    const due = soonest.filter(({ dueAt }) => dueAt <= Date.now());
    if (due.length === 0) return soonest[0] ? Math.min(soonest[0].dueAt - Date.now(), LONGEST_SLEEP_MS) : UNTIL_WOKEN;
    // The writes are asked for together, and so keep the order in which they were due.
    await Promise.all(due.map((schedule) => write((tx) => fire(tx, context, schedule))));
    return 0;
  }, context);
}

/** Its next time is set in the transaction that queues this one, so it fires once whatever crashes. */
async function fire(tx: Tx, context: AccountContext, schedule: PendingSchedule): Promise<void> {
  const {
    text,
    files,
    prompt: note,
    needsApproval,
    expiresAt,
    by,
    now,
    asItIs = schedule.origin === "agent",
  } = contentOf(schedule);
  const { dueAt: wantedAt, every, origin, chat, id, binding } = schedule;
  const byAgent = origin === "agent";
  const unasked = !byAgent && !now;
  const conversation = await (byAgent ? whereToAnswer : conversationWith)(tx, context, chat);
  const setBy = schedule.setBy ?? undefined;
  // Reminders have an allowance of their own, so that one still comes when the person has used up theirs.
  const allowance = note
    ? await allowanceOf(tx, context, "reminder_turns", byAgent ? setBy || conversation.subject : "")
    : undefined;
  const decision = mayFire({
    ...{ conversation, origin: "schedule", at: wantedAt, now: Date.now() },
    unasked: Boolean(note) && unasked,
    usedToday: allowance?.used,
    setterIsShutOut: byAgent && (await isShutOut(tx, conversation, setBy)),
  });
  if ("drop" in decision) return void (await endSchedules(tx, { binding, id, reason: decision.drop }));
  const isStillDue = await advanceSchedule(
    tx,
    schedule,
    "hold" in decision ? decision.until : nextRun(schedule, Date.now()),
  );
  if (!isStillDue || "hold" in decision || (every && (await lastIsStillQueued(tx, conversation, schedule)))) return;
  const common = {
    key: every ? `${schedule.key}@${wantedAt}` : schedule.key,
    wantedAt,
    fingerprint: schedule.fingerprint ?? undefined,
    mayHaveGone: wantedAt < context.restoredAt ? DUE_BEFORE_RESTORE : undefined,
  };
  await allowance?.spend(tx);
  if (note) await enqueuePrompt(tx, conversation, "schedule", { ...common, note, by: origin as OutboundOrigin, setBy });
  else
    await enqueue(tx, conversation, "schedule", {
      ...common,
      text,
      files,
      byAgent,
      needsApproval,
      expiresAt,
      by,
      asItIs,
      unasked,
    });
}

async function isShutOut(sql: Sql, conversation: Conversation, setBy: Subject | undefined): Promise<boolean> {
  const { binding, subject } = conversation;
  const isNoteToSelf = noteToSelf(conversation) === subject;
  if (accessOf(conversation) !== "allowed" && !isNoteToSelf) return true;
  return Boolean(setBy) && (await decisionOn(sql, binding.id, setBy ?? "")) === "blocked";
}

/**
 * A repeating schedule skips a run while its last one is still queued, so that runs do not pile up during an outage.
 */
async function lastIsStillQueued(tx: Tx, { binding, chat }: Conversation, schedule: PendingSchedule): Promise<boolean> {
  const queue = { binding: binding.id, chat, direction: contentOf(schedule).prompt ? "in" : "out" } as const;
  return (await queuedIn(tx, queue, limits.pageSize)).some(({ key }) => key.startsWith(`${schedule.key}@`));
}
