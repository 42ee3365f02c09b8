import type { AccountContext } from "../accounts/context.js";
import { bury } from "../accounts/dead-letters.js";
import type { Problem } from "../provider/problem.js";
import type { NotSent, Sent } from "../provider/sending.js";
import { FILE_BUBBLE, type SentBubble, saveBubble } from "../store/bubbles.js";
import { updateMessage } from "../store/messages.js";
import type { Next } from "../support/lanes.js";
import { backoff } from "../support/time.js";
import {
  FAILING_REPLIES,
  NO_TRIES,
  type OutboxRow,
  type Plan,
  type PlannedBubble,
  RATE_LIMITED,
  type Tries,
} from "./outbox.js";
import { reflectReceipts } from "./receipts.js";

const MOST_STRIKES = 5;
/** Quotas run by the hour or the day, so the wait grows to this many times the first. */
const LONGEST_QUOTA_HOLD = 32;

/** The bubble that is next in a reply. */
export interface Current {
  row: OutboxRow;
  plan: Plan;
  part: number;
  bubble: PlannedBubble;
}

/** Records what became of a line's attempts, and what that says of the line's health. */
export class Outcomes {
  private readonly failingReplies = new Set<number>();

  constructor(
    private readonly context: AccountContext,
    private readonly line: string,
    private readonly receiptAwaited: () => void,
  ) {}

  async sent(current: Current, { guid, at }: Sent, reason = "sent"): Promise<Next> {
    const { binding, connection, health, monitor, record, settings, timings } = this.context;
    const { row, plan, part, bubble } = current;
    const progress = { ...plan, todo: plan.todo.slice(1), tries: NO_TRIES };
    const done = progress.todo.length === 0;
    const checkAt = guid && connection.receipts ? Date.now() + timings.receiptsMs : null;
    const onScreen: SentBubble = {
      message: row.id,
      part,
      binding: binding.id,
      chat: row.chat,
      text: bubble.file ? `${FILE_BUBBLE}${bubble.file.name}]` : bubble.text,
      guid: guid ?? null,
      status: "sent",
      sentAt: Math.round(at ?? Date.now()),
      checkAt,
    };
    const failedMeanwhile = await record(async (tx) => {
      await saveBubble(tx, onScreen);
      const updated = await updateMessage(tx, row, { state: done ? "sent" : "queued", reason, progress });
      return done && plan.bubbles.length > 1 && (await reflectReceipts(tx, updated));
    });
    this.failingReplies.clear();
    health.set("send", this.line, undefined);
    if (done) monitor.handedOn(settings.id, row);
    if (failedMeanwhile) monitor.deadLetters(settings.id, { direction: "out", reason: "delivery_failed" });
    if (checkAt) this.receiptAwaited();
    return "more";
  }

  /** `tries` is the state from before this attempt, so an earlier doubt outlives a certain failure. */
  async failed(current: Current, tries: Tries, { problem, retry, wholeLine }: NotSent): Promise<Next> {
    const { timings } = this.context;
    const { row, plan, bubble } = current;
    const failures = tries.failures + 1;
    if (retry === "outage") return this.again(current, problem, tries, "outage");
    if (retry === "plain" && !tries.plain && (bubble.styles.length > 0 || row.body.replyTo)) {
      return this.again(current, problem, { ...tries, plain: true });
    }
    if (retry === "later") {
      if (wholeLine) this.context.health.set("send", this.line, problem);
      else this.noteTrouble(row, problem);
      const holdMs = backoff(failures, {
        retryBaseMs: timings.quotaHoldMs,
        retryCapMs: LONGEST_QUOTA_HOLD * timings.quotaHoldMs,
      });
      return this.again(
        current,
        { ...problem, reason: RATE_LIMITED },
        { ...tries, failures, retryAt: Date.now() + holdMs },
      );
    }
    if (retry === "soon") this.noteTrouble(row, problem);
    const strikes = tries.strikes + 1;
    if (retry === "soon" && strikes < MOST_STRIKES) {
      // The last try is plain, in case its styles or its thread are the cause.
      const plain = tries.plain || strikes === MOST_STRIKES - 1;
      return this.again(current, problem, {
        ...tries,
        plain,
        failures,
        strikes,
        retryAt: Date.now() + backoff(strikes + 2, timings),
      });
    }
    // A doubtful send is only repeated once it is known to be absent, or under its key. So none of its tries went.
    return bury(this.context, row, { ...problem, progress: { ...plan, tries: NO_TRIES } });
  }

  /** The doubt is on disk already. This adds why. */
  unknown(current: Current, tries: Tries, problem: Problem): Promise<Next> {
    this.noteTrouble(current.row, problem);
    const retryAt = Date.now() + backoff(tries.failures + 1, this.context.timings);
    return this.again(
      current,
      { reason: "in_doubt", detail: problem.detail },
      { ...tries, failures: tries.failures + 1, retryAt },
    );
  }

  private async again(current: Current, { reason, detail }: Problem, tries: Tries, next: Next = "more"): Promise<Next> {
    const { monitor, record, settings } = this.context;
    const { row, plan } = current;
    monitor.failedAttempt(settings.id, row, reason);
    await record((tx) => updateMessage(tx, row, { reason, detail, progress: { ...plan, tries } }));
    return next;
  }

  private noteTrouble(row: OutboxRow, { detail, remedy }: Problem): void {
    if (this.failingReplies.size < FAILING_REPLIES) this.failingReplies.add(row.id);
    if (this.failingReplies.size < FAILING_REPLIES) return;
    this.context.health.set("send", this.line, {
      reason: "sends_failing",
      detail: `Several sends in a row failed. ${detail}`,
      remedy,
    });
  }
}
