import pLimit from "p-limit";
import type { AccountContext } from "../accounts/context.js";
import type { CrashGuard } from "../accounts/crash-guard.js";
import { deadLetter, EXPIRED, isExpired } from "../accounts/dead-letters.js";
import { discard } from "../media/spool.js";
import { parseAddress } from "../provider/address.js";
import { problemOf } from "../provider/problem.js";
import type { Bubble, NotSent, SendResult } from "../provider/sending.js";
import { touchChat } from "../store/chats.js";
import { moveEntries } from "../store/entries.js";
import type { ChatId } from "../store/ids.js";
import { ONE_MESSAGE } from "../store/journal.js";
import { UNPLACED, updateMessage } from "../store/messages.js";
import { queuedIn } from "../store/queues.js";
import { copyMode } from "../store/rules.js";
import type { Next } from "../support/lanes.js";
import { MIB } from "../support/limits.js";
import { SECOND } from "../support/time.js";
import { type FileOnDisk, fetchToDisk } from "./fetch.js";
import { halt, nextRow, stopFor } from "./next-row.js";
import { Outcomes } from "./outcomes.js";
import { Pacer } from "./pace.js";
import { type Doubt, doubtIn } from "./phase.js";
import { BEGUN, type Current, currentOf, isInDoubt, keyOf, type OutboxRow, planAfter } from "./plan.js";
import type { Recovery } from "./recover.js";
import { type SendAgain, settle, settleWindowMs } from "./settle.js";
import { PACED, QUIET_HOURS } from "./status.js";
import { sayIfLate, tooLateFor } from "./timeliness.js";

const MOVED_AT_ONCE = 100;
/** Some providers only take a file whole, so larger ones take turns. */
const LARGE_FILE_BYTES = 8 * MIB;
const WAITS_ITS_TURN = { reason: PACED, detail: "It waits for its turn under sendsPerMinute." };
const NOTHING_LEFT = { reason: "nothing_to_send", detail: "Nothing was left of it once it was rendered." };
const LEASE_LAPSED: NotSent = {
  outcome: "failed",
  retry: "outage",
  problem: { reason: "lease_lapsed", detail: "This replica could not be sure that it still held the account." },
};
const CANNOT_ACT: NotSent = {
  outcome: "failed",
  retry: "never",
  problem: { reason: "unsupported", detail: "This provider only sends messages." },
};
/** The end of such a wait is shown, and decided elsewhere. */
const OTHERS_WAITS = new Set<unknown>([PACED, QUIET_HOURS]);

export interface SendParts {
  recovery: Recovery;
  crashes: CrashGuard;
  receiptAwaited(): void;
  /** A bubble is leaving. Gives a way to say when it went. */
  sending(chat: ChatId): (at: number) => void;
}

/** Takes the queues of one line's chats to the provider, one bubble at a time. */
export class LineSender {
  private readonly pacer: Pacer;
  private readonly outcomes: Outcomes;
  private readonly fewInMemory = pLimit(2);
  /** The chats whose step has just ended in the pacer's line. */
  private readonly paced = new Set<ChatId>();

  constructor(
    private readonly context: AccountContext,
    private readonly line: string,
    private readonly parts: SendParts,
  ) {
    this.pacer = new Pacer(context.settings.sendsPerMinute, (chat) => context.wake("out", chat));
    this.outcomes = new Outcomes(context, line, parts.receiptAwaited);
  }

  async step(chat: ChatId): Promise<Next> {
    const { health, settings } = this.context;
    try {
      const row = await nextRow(this.context, chat);
      if ("next" in row) return row.next;
      if (!isInDoubt(row) && isExpired(row, settings)) return await deadLetter(this.context, row, EXPIRED);
      const waitMs = OTHERS_WAITS.has(row.reason) ? 0 : (row.dueAt ?? 0) - Date.now();
      if (waitMs > 0) return { waitMs };
      const trouble = health.get("pull", this.line);
      if ((trouble?.down || trouble?.revoked) && !isExpired(row, settings)) return "outage";
      return await this.parts.crashes.watch(row, () => this.advance(row));
    } finally {
      if (!this.paced.delete(chat)) this.pacer.leave(chat);
    }
  }

  private async advance(queued: OutboxRow): Promise<Next> {
    let row = queued;
    if (!row.progress && row.body.session && row.position === UNPLACED) {
      if (!(await this.parts.recovery.vet(row))) return { waitMs: SECOND };
      const vetted = await nextRow(this.context, row.chat);
      if ("next" in vetted || vetted.id !== row.id) return "more";
      row = vetted;
    }
    const current = await currentOf(this.context, row);
    if (!current) return deadLetter(this.context, row, NOTHING_LEFT);
    const doubt = doubtIn(current.plan.phase);
    if (doubt) return this.resolveDoubt(current, doubt);
    const tooLate = await tooLateFor(this.context, current);
    if (tooLate) return deadLetter(this.context, row, tooLate);
    if (await sayIfLate(this.context, current)) return "more";
    return (await this.moveToFoundChat(row.chat)) ?? this.attempt(current);
  }

  /** Replies to a bare address join the queue of that person's chat, as soon as there is one. */
  private async moveToFoundChat(address: ChatId): Promise<Next | undefined> {
    const { binding, connection, sql, wake, write } = this.context;
    if (!connection.findChat || parseAddress(address) !== address) return undefined;
    const chat = await connection.findChat(address).catch(() => null);
    if (chat === null) return "outage";
    if (chat === undefined || chat === address) return undefined;
    const rows: OutboxRow[] = await queuedIn(
      sql,
      { binding: binding.id, direction: "out", chat: address },
      MOVED_AT_ONCE,
    );
    await write(async (tx) => {
      await touchChat(tx, { binding: binding.id, id: chat, subject: String(address) });
      await copyMode(tx, binding.id, address, chat);
      for (const row of rows) {
        await updateMessage(tx, row, { chat, position: row.position === BEGUN ? BEGUN + 1 : row.position });
        await moveEntries(tx, row.id, chat);
      }
    });
    wake("out", chat);
    return "more";
  }

  private async resolveDoubt(current: Current, doubt: Doubt): Promise<Next> {
    const { row, plan } = current;
    const verdict = await settle(this.context, current, doubt);
    switch (verdict.outcome) {
      case "sent":
        return this.outcomes.sent(current, verdict, "found_in_history");
      case "failed":
        return this.outcomes.failed(current, verdict, { found: true });
      case "look_again":
        return { waitMs: verdict.waitMs };
      case "provider_down":
        return "outage";
      case "give_up": {
        const cause = {
          reason: "unknown_outcome",
          detail: verdict.detail,
          remedy: "Look at the chat before retrying it.",
        };
        return deadLetter(this.context, row, { ...cause, progress: planAfter(plan, { type: "gave_up" }) });
      }
      case "send_again":
        return isExpired(row, this.context.settings)
          ? deadLetter(this.context, row, EXPIRED)
          : this.attempt(current, verdict);
    }
  }

  private async attempt(current: Current, again?: SendAgain): Promise<Next> {
    const { row, plan, file } = current;
    const paceMs = this.pacer.take(row.chat);
    if (paceMs > 0) {
      const waiting = { ...WAITS_ITS_TURN, dueAt: Math.round(Date.now() + paceMs), progress: plan };
      if (row.reason !== PACED) await this.context.write((tx) => updateMessage(tx, row, waiting));
      this.paced.add(row.chat);
      return "idle";
    }

    const onDisk = file && (await fetchToDisk(this.context, file));
    // That is not the provider's failure, and says nothing about the line.
    if (onDisk && "outcome" in onDisk) return this.outcomes.failed(current, onDisk);
    try {
      const bubble = this.bubbleFor(current, onDisk);
      const prepare = (): ReturnType<LineSender["prepare"]> => this.prepare(current, bubble);
      const prepared = await ((onDisk?.bytes ?? 0) > LARGE_FILE_BYTES ? this.fewInMemory(prepare) : prepare());
      if (prepared.outcome === "failed") return await this.providerFailed(current, prepared);
      return await this.send(current, { ...bubble, memo: prepared.memo, doubt: again?.doubt }, again?.keyed ?? false);
    } finally {
      await discard(onDisk);
    }
  }

  private bubbleFor(current: Current, file: FileOnDisk | undefined): Bubble {
    const { row, plan, entry } = current;
    const { plain, memo } = plan.phase.tries;
    const { replyTo, effect } = plain || entry.part > 0 ? ({} as Partial<OutboxRow["body"]>) : row.body;
    const styles = plain ? [] : (entry.extras.styles ?? []);
    const timeoutMs = settleWindowMs(this.context.settings, current);
    return { key: keyOf(current), chatId: row.chat, text: entry.text, styles, file, replyTo, effect, memo, timeoutMs };
  }

  private async prepare({ plan }: Current, bubble: Bubble): Promise<{ outcome: "ready"; memo?: string } | NotSent> {
    const { connection } = this.context;
    const doubt = doubtIn(plan.phase);
    if (!connection.prepare || (doubt && !doubt.retried)) return { outcome: "ready", memo: bubble.memo };
    return connection
      .prepare(bubble)
      .catch((error: unknown) => ({ outcome: "failed", retry: "outage", problem: problemOf(error) }));
  }

  /** The doubt goes on disk first. Wherever we die after that, the next start looks in the history before sending. */
  private async send(before: Current, bubble: Bubble, keyed: boolean): Promise<Next> {
    const { holdsLease, stopping, write } = this.context;
    if (!holdsLease() || stopping.aborted) return { waitMs: SECOND };
    const plan = planAfter(before.plan, { type: "call", at: Date.now(), keyed, memo: bubble.memo });
    const row = await write(async (tx) => {
      // In the same transaction, so that nothing which was decided before it can be missed.
      const stop = await stopFor(tx, this.context, before.row);
      return stop
        ? halt(tx, before.row, stop)
        : updateMessage(tx, before.row, { reason: "in_flight", position: BEGUN, progress: plan });
    }, ONE_MESSAGE);
    if (!row) return "more";

    const current = { ...before, row, plan };
    if (!holdsLease()) return this.outcomes.failed(current, LEASE_LAPSED);
    // Later than what is on disk by as long as the write took, and the wait for this send counts from here.
    const begunAt = Date.now();
    const went = this.parts.sending(row.chat);
    const result = await this.parts.crashes
      .whileWaiting(row, this.handOver(row, bubble))
      .catch((error: unknown): SendResult => ({ outcome: "unknown", problem: problemOf(error) }));
    if (result.outcome === "unknown") return this.outcomes.unknown(current, result.problem, begunAt);
    if (result.outcome === "failed") return this.providerFailed(current, result);
    went(result.at ?? Date.now());
    return this.outcomes.sent(current, result);
  }

  private async handOver({ body: { action } }: OutboxRow, bubble: Bubble): Promise<SendResult> {
    const { connection } = this.context;
    return action ? (connection.act?.({ ...bubble, action }) ?? CANNOT_ACT) : connection.send(bubble);
  }

  private providerFailed(current: Current, failure: NotSent): Promise<Next> {
    if (failure.retry === "outage") this.context.health.set("send", this.line, failure.problem);
    return this.outcomes.failed(current, failure);
  }
}
