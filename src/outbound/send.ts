import pLimit from "p-limit";
import type { AccountContext } from "../accounts/context.js";
import { bury, EXPIRED, isExpired } from "../accounts/dead-letters.js";
import { discard, type Spooled } from "../media/spool.js";
import { parseAddress } from "../provider/address.js";
import { problemOf } from "../provider/problem.js";
import type { Bubble, NotSent, SendResult } from "../provider/sending.js";
import { queuedIn, UNPLACED, updateMessage } from "../store/messages.js";
import type { Next } from "../support/lanes.js";
import { SECOND, sleep } from "../support/time.js";
import { NOT_REGISTERED } from "../talon/registration.js";
import { BEGUN, isInDoubt, type OutboxRow, type Plan, type Reply, type ReplyFile, type Tries } from "./outbox.js";
import { type Current, Outcomes } from "./outcomes.js";
import { Pacer } from "./pace.js";
import { planOf } from "./plan.js";
import type { Recovery } from "./recover.js";
import { type SendAgain, settle, settleWindowMs } from "./settle.js";

const MOVED_AT_ONCE = 100;
const LEASE_LAPSED: NotSent = {
  outcome: "failed",
  retry: "outage",
  problem: { reason: "lease_lapsed", detail: "This replica could not be sure that it still held the account." },
};

export interface SendHooks {
  recovery: Recovery;
  receiptAwaited(): void;
}

/** Takes the queues of one line's chats to the provider, one bubble at a time. */
export class Sender {
  private readonly pacer: Pacer;
  private readonly outcomes: Outcomes;
  /** Talon, and some providers, only take a file whole. */
  private readonly fewInMemory = pLimit(2);

  constructor(
    private readonly context: AccountContext,
    private readonly line: string,
    private readonly hooks: SendHooks,
  ) {
    this.pacer = new Pacer(context.settings.sendsPerMinute);
    this.outcomes = new Outcomes(context, line, hooks.receiptAwaited);
  }

  async step(chat: string): Promise<Next> {
    const { health, settings } = this.context;
    let [row] = await this.queued(chat, 1);
    if (!row) return "idle";
    if (!isInDoubt(row) && isExpired(row, settings)) return bury(this.context, row, EXPIRED);
    const waitMs = (row.progress?.tries.retryAt ?? 0) - Date.now();
    if (waitMs > 0) return { waitMs };
    const trouble = health.get("pull", this.line);
    if ((trouble?.down || trouble?.revoked) && !isExpired(row, settings)) return "outage";

    if (!row.progress && row.body.session && row.position === UNPLACED) {
      if (!(await this.hooks.recovery.vet(row))) return { waitMs: SECOND };
      const [vetted] = await this.queued(chat, 1);
      if (vetted?.id !== row.id) return "more";
      row = vetted;
    }

    const plan = row.progress ?? planOf(row.body, settings);
    const [part = 0] = plan.todo;
    const bubble = plan.bubbles[part];
    if (!bubble)
      return bury(this.context, row, {
        reason: "nothing_to_send",
        detail: "Nothing was left of it once it was rendered.",
      });
    const current = { row, plan, part, bubble };
    if (plan.tries.doubt) return this.resolveDoubt(current, plan.tries.doubt);
    return (await this.moveToFoundChat(chat)) ?? this.attempt(current);
  }

  private queued(chat: string, limit: number): Promise<OutboxRow[]> {
    return queuedIn<Reply, Plan>(this.context.sql, { binding: this.context.binding.id, direction: "out", chat }, limit);
  }

  /** Replies to a bare address join the queue of that person's chat, as soon as there is one. */
  private async moveToFoundChat(address: string): Promise<Next | undefined> {
    const { connection, wake, write } = this.context;
    if (!connection.findChat || parseAddress(address) !== address) return undefined;
    const chat = await connection.findChat(address).catch(() => null);
    if (chat === null) return "outage";
    if (chat === undefined || chat === address) return undefined;
    const rows = await this.queued(address, MOVED_AT_ONCE);
    await write(async (tx) => {
      for (const row of rows) await updateMessage(tx, row, { chat, position: row.progress ? BEGUN + 1 : row.position });
    });
    wake("out", chat);
    return "more";
  }

  private async resolveDoubt(current: Current, doubt: NonNullable<Tries["doubt"]>): Promise<Next> {
    const { row, plan, bubble } = current;
    const verdict = await settle(this.context, {
      key: keyOf(current),
      chatId: row.chat,
      bubble,
      memo: plan.tries.memo,
      doubt,
    });
    switch (verdict.outcome) {
      case "sent":
        return this.outcomes.sent(current, verdict, "found_in_history");
      case "failed":
        return this.outcomes.failed(current, { ...plan.tries, doubt: undefined }, verdict);
      case "look_again":
        return { waitMs: verdict.waitMs };
      case "provider_down":
        return "outage";
      case "give_up":
        return bury(this.context, row, {
          reason: "unknown_outcome",
          detail: verdict.detail,
          remedy: "Look at the chat before retrying it.",
        });
      case "send_again":
        return isExpired(row, this.context.settings)
          ? bury(this.context, row, EXPIRED)
          : this.attempt(current, verdict);
    }
  }

  private async attempt(current: Current, again?: SendAgain): Promise<Next> {
    const { stopping } = this.context;
    const paceMs = this.pacer.reserve();
    if (paceMs > 0) await sleep(paceMs, stopping);
    if (stopping.aborted) return "idle";

    const { file } = current.bubble;
    const spooled = file && (await this.fewInMemory(() => this.fetch(file)));
    // That is Talon's failure, and says nothing about the line.
    if (spooled && "outcome" in spooled) return this.outcomes.failed(current, current.plan.tries, spooled);
    try {
      const bubble = this.bubbleFor(current, spooled);
      const prepared = await (file
        ? this.fewInMemory(() => this.prepare(current, bubble))
        : this.prepare(current, bubble));
      if (prepared.outcome === "failed") return await this.providerFailed(current, current.plan.tries, prepared);
      return await this.send(current, { ...bubble, memo: prepared.memo, doubt: again?.doubt }, again?.keyed ?? false);
    } finally {
      await discard(spooled);
    }
  }

  private async fetch(file: ReplyFile): Promise<Spooled | NotSent> {
    const link = this.context.link();
    if (!link) return { outcome: "failed", retry: "outage", problem: NOT_REGISTERED };
    const { fetchToDisk } = await import("./fetch.js");
    return fetchToDisk(link, file, this.context.files.spoolDir);
  }

  private bubbleFor(current: Current, spooled: Spooled | undefined): Bubble {
    const { row, plan, part, bubble } = current;
    const { plain, memo } = plan.tries;
    return {
      key: keyOf(current),
      chatId: row.chat,
      text: bubble.text,
      styles: plain ? [] : bubble.styles,
      file: bubble.file && spooled && { name: bubble.file.name, mediaType: bubble.file.mediaType, path: spooled.path },
      replyTo: plain || part > 0 ? undefined : row.body.replyTo,
      memo,
      timeoutMs: settleWindowMs(this.context, bubble),
    };
  }

  private async prepare({ plan }: Current, bubble: Bubble): Promise<{ outcome: "ready"; memo?: string } | NotSent> {
    const { connection } = this.context;
    if (!connection.prepare || plan.tries.doubt) return { outcome: "ready", memo: bubble.memo };
    return connection
      .prepare(bubble)
      .catch((error: unknown) => ({ outcome: "failed", retry: "outage", problem: problemOf(error) }));
  }

  /** The doubt goes on disk first. Wherever we die after that, the next start looks in the history before sending. */
  private async send(before: Current, bubble: Bubble, keyed: boolean): Promise<Next> {
    const { connection, holdsLease, monitor, settings, write } = this.context;
    if (!holdsLease()) return { waitMs: SECOND };
    const tries = { ...before.plan.tries, memo: bubble.memo, retryAt: undefined };
    const now = Date.now();
    const doubt = {
      since: tries.doubt?.since ?? now,
      lastAt: now,
      unkeyed: (tries.doubt?.unkeyed ?? 0) + Number(!keyed),
    };
    const plan = { ...before.plan, tries: { ...tries, doubt } };
    const modelError = before.row.position === BEGUN ? undefined : before.row.body.modelError;
    const row = await write(async (tx) => {
      const noted = modelError
        ? await updateMessage(tx, before.row, { reason: "model_error", detail: modelError })
        : before.row;
      return updateMessage(tx, noted, { reason: "in_flight", position: BEGUN, progress: plan });
    });
    if (modelError) {
      const remedy = `Read the error in full with \`talon-imessage messages trace ${row.id}\`.`;
      monitor.alert({
        kind: "model_error",
        subject: settings.id,
        reason: "model_error",
        detail: "The agent's model failed.",
        remedy,
      });
    }

    const current = { ...before, row, plan };
    if (!holdsLease()) return this.outcomes.failed(current, tries, LEASE_LAPSED);
    // Later than what is on disk by as long as the write took, and the wait for this send counts from here.
    const begunAt = Date.now();
    const result = await connection
      .send(bubble)
      .catch((error: unknown): SendResult => ({ outcome: "unknown", problem: problemOf(error) }));
    if (result.outcome === "sent") return this.outcomes.sent(current, result);
    return result.outcome === "failed"
      ? this.providerFailed(current, tries, result)
      : this.outcomes.unknown(current, { ...tries, doubt: { ...doubt, lastAt: begunAt } }, result.problem);
  }

  private providerFailed(current: Current, tries: Tries, failure: NotSent): Promise<Next> {
    if (failure.retry === "outage") this.context.health.set("send", this.line, failure.problem);
    return this.outcomes.failed(current, tries, failure);
  }
}

function keyOf({ plan, part }: Current): string {
  return `${plan.keyBase}-${part}`;
}
