import type { AccountContext } from "../accounts/context.js";
import { CrashGuard } from "../accounts/crash-guard.js";
import type { Config } from "../config/load.js";
import { scheduler } from "../conversations/scheduler.js";
import { Attacher } from "../inbound/attach.js";
import { LoopBreaker } from "../inbound/breaker.js";
import { Confirmer } from "../inbound/confirm.js";
import { Describer } from "../inbound/describe.js";
import { Forwarder } from "../inbound/forward.js";
import { Interrupter } from "../inbound/interrupt.js";
import { TurnMaker } from "../inbound/make-turn.js";
import { Puller } from "../inbound/pull.js";
import { Transcriber } from "../inbound/transcriber.js";
import { Presence } from "../outbound/presence.js";
import { Receipts } from "../outbound/receipts.js";
import { Recovery } from "../outbound/recover.js";
import { LineSender } from "../outbound/send.js";
import { ONLY_LINE } from "../provider/contract.js";
import { StaleError } from "../store/journal.js";
import { busyQueues } from "../store/queues.js";
import type { Signal } from "../store/signals.js";
import { Lanes, type Next } from "../support/lanes.js";
import { Loop, UNTIL_WOKEN } from "../support/loop.js";

/** Joins one account's way in and way out. */
export class Pipelines {
  /** Wakes every chat that has something queued. */
  readonly scan: Loop;
  readonly schedules: Loop;
  readonly crashes: CrashGuard;
  private readonly breaker: LoopBreaker;
  private readonly presence: Presence;
  private readonly recovery: Recovery;
  private readonly receipts: Receipts;
  private readonly inbound: Lanes;
  private readonly outboundByLine = new Map<string, Lanes>();
  private puller: Puller | undefined;

  constructor(
    private readonly context: AccountContext,
    transcribe: () => Config["transcribe"],
  ) {
    this.presence = new Presence(context);
    this.recovery = new Recovery(context);
    this.receipts = new Receipts(context);
    this.crashes = new CrashGuard(context);
    this.breaker = new LoopBreaker(context.settings.turnsPerMinute);
    const confirmer = new Confirmer(context, (chat) => this.presence.isTyping(chat));
    const forwarder = new Forwarder(context, {
      turns: new TurnMaker(context, {
        describer: new Describer(context, new Attacher(context)),
        transcriber: new Transcriber(context, transcribe),
        breaker: this.breaker,
        pullWithin: (ms) => this.puller?.pullWithin(ms),
      }),
      confirmer,
      interrupter: new Interrupter(context, confirmer),
      crashes: this.crashes,
      answerAwaited: () => this.recovery.loop.wake(context.timings.recoveryMs),
    });
    this.inbound = this.lanes((chat) => forwarder.step(chat));
    this.scan = new Loop(async () => {
      for (const { direction, chat } of await busyQueues(context.sql, context.binding.id))
        context.wake(direction, chat);
      return UNTIL_WOKEN;
    }, context);
    this.schedules = scheduler(context);
    this.schedules.wake();
    this.scan.wake();
    this.recovery.loop.wake();
  }

  loggedIn(): void {
    const { connection, health } = this.context;
    this.puller = new Puller(this.context, {
      applyReceipts: (tx, receipts) => this.receipts.apply(tx, receipts),
      admitted: (chat) => {
        this.inbound.wake(chat);
        this.presence.markRead(chat);
      },
      recovered: (line) => {
        const trouble = health.get("send", line);
        if (trouble?.down || trouble?.revoked) health.set("send", line, undefined);
        this.outboundByLine.get(line)?.resume();
      },
    });
    connection.watch(this.puller);
    // Logging in may have brought work: what was held, or queued under the account's former name.
    for (const loop of [this.scan, this.schedules, this.recovery.loop, this.receipts.loop]) loop.wake();
    for (const lanes of this.outboundByLine.values()) lanes.resume();
  }

  registered(): void {
    this.inbound.resume();
    this.recovery.loop.retryNow();
  }

  signal(signal: Exclude<Signal, { kind: "directory" }>): void {
    if (this.context.stopping.aborted) return;
    if (signal.kind === "webhook") this.puller?.wakeAll();
    else if (signal.kind === "scheduled") this.schedules.wake();
    else if (signal.kind === "typing") this.presence.setTyping(signal.chat, signal.typing);
    else if (signal.direction === "out") this.outboundFor(signal.chat).wake(signal.chat);
    else {
      this.inbound.wake(signal.chat);
      this.presence.reconsider(signal.chat);
    }
  }

  /** Waits for calls that change something. Reads are simply left behind. */
  async stop(): Promise<void> {
    for (const reader of [this.puller, this.scan, this.schedules, this.recovery.loop, this.receipts.loop])
      void reader?.stop();
    await Promise.all([this.inbound, this.presence, ...this.outboundByLine.values()].map((part) => part.stop()));
  }

  private outboundFor(chat: string): Lanes {
    const line = this.context.connection.lineOf?.(chat) ?? ONLY_LINE;
    let lanes = this.outboundByLine.get(line);
    if (!lanes) {
      const sender = new LineSender(this.context, line, {
        recovery: this.recovery,
        crashes: this.crashes,
        receiptAwaited: () => this.receipts.loop.wake(this.context.timings.receiptsMs),
        sending: (each) => this.breaker.sending(each),
      });
      lanes = this.lanes(async (each) => (this.puller ? sender.step(each) : "outage"));
      this.outboundByLine.set(line, lanes);
    }
    return lanes;
  }

  /** A row that changed under a step, by an edit or an operator, is simply read again. */
  private lanes(step: (chat: string) => Promise<Next>): Lanes {
    const rereadIfStale = (error: unknown): Next => {
      if (error instanceof StaleError) return "more";
      throw error;
    };
    return new Lanes((chat) => step(chat).catch(rereadIfStale), this.context);
  }
}
