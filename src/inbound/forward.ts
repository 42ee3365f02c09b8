import type { AccountContext } from "../accounts/context.js";
import { bury, EXPIRED, isExpired } from "../accounts/dead-letters.js";
import {
  type ConnectorMessageEventResponse,
  ConnectorMessageEventStatus as Status,
} from "../gen/talon/external/connectors_pb.js";
import { ConnectorService } from "../gen/talon/v1/connectors_pb.js";
import type { Problem } from "../provider/problem.js";
import { getChat, updateChat } from "../store/chats.js";
import { queuedIn, updateMessage } from "../store/messages.js";
import { noteSession } from "../store/sessions.js";
import { shortHash } from "../support/crypto.js";
import type { Next } from "../support/lanes.js";
import { backoff, MINUTE } from "../support/time.js";
import { TalonError } from "../talon/failure.js";
import type { TalonLink } from "../talon/link.js";
import { Confirmer, type SessionUsed } from "./confirm.js";
import { eventIdOf, eventOf } from "./event.js";
import type { InboxRow, Received, Turn } from "./inbox.js";
import { MERGE_LIMIT } from "./merge.js";
import { TurnMaker } from "./turn.js";

/** Long, because a call that we cut can wedge the conversation in Talon. */
const INGEST_TIMEOUT_MS = 2 * MINUTE;
/** A message that Talon keeps failing on must not block its chat for good. */
const MOST_STRIKES = 20;
/** Applying a class again takes its routes and its readiness away for a moment, before we hear of it. */
const TRIES_PAST_A_MOMENT = 3;
const UNMATCHED: Problem = {
  reason: "unmatched",
  detail: "No Connector matched the message that Talon last got.",
  remedy: "Run `talon-imessage connect`, then `talon-imessage messages retry --all --reason unmatched`.",
};

export interface ForwardHooks {
  pullWithin(ms: number): void;
  isTyping(chat: string): boolean;
  /** A Session now owes an answer. */
  answerAwaited(): void;
}

/** One try at handing a turn to Talon. `turn` is as it was before this try. */
interface Attempt {
  link: TalonLink;
  head: InboxRow;
  turn: Turn;
}

/** Takes each chat's queue to Talon, one turn at a time. */
export class Forwarder {
  private readonly turns: TurnMaker;
  private readonly confirmer: Confirmer;

  constructor(
    private readonly context: AccountContext,
    private readonly hooks: ForwardHooks,
  ) {
    this.turns = new TurnMaker(context, hooks.pullWithin);
    this.confirmer = new Confirmer(context, hooks.isTyping);
  }

  async step(chatId: string): Promise<Next> {
    const { binding, health, settings, sql } = this.context;
    const link = this.context.link();
    if (!link) return "outage";
    const queue = { binding: binding.id, direction: "in", chat: chatId } as const;
    const [head, ...rest] = await queuedIn<Received, Turn>(sql, queue, settings.mergeWindowMs > 0 ? MERGE_LIMIT : 1);
    if (!head) return "idle";
    if (isExpired(head, settings)) return bury(this.context, head, EXPIRED);
    const chat = await getChat(sql, binding.id, chatId);
    if (chat?.paused) return "idle";
    const waitMs = (head.progress?.retryAt ?? 0) - Date.now();
    if (waitMs > 0) return { waitMs };

    let attempt: Attempt | undefined;
    try {
      const made = head.progress
        ? await this.resume(head, head.progress)
        : await this.turns.make(link, [head, ...rest]);
      if ("next" in made) return made.next;
      attempt = { link, ...made };
      return await this.forward(attempt, chat?.thread ?? undefined);
    } catch (error) {
      if (!(error instanceof TalonError)) throw error;
      const lasting = error.kind === "talon_not_ready" && (attempt?.turn.failures ?? 0) >= TRIES_PAST_A_MOMENT;
      if (error.isOutage || lasting) health.setTalon(error.problem);
      return attempt ? this.failed(attempt, error) : "outage";
    }
  }

  /** That an id may have reached Talon is on disk before it does. */
  private async resume(head: InboxRow, turn: Turn): Promise<{ head: InboxRow; turn: Turn }> {
    if (turn.tried) return { head, turn };
    const progress = { ...turn, tried: true };
    return { head: await this.context.write((tx) => updateMessage(tx, head, { reason: "in_flight", progress })), turn };
  }

  private async forward(attempt: Attempt, thread: string | undefined): Promise<Next> {
    const { link, head, turn } = attempt;
    const { registration } = link;
    // In both cases Talon would take the id as new although it may have the message.
    if (turn.unsure || (turn.tried && turn.registeredAt !== registration.registeredAt)) {
      const session = await this.confirmer.sessionWith(link, head);
      if (session) return this.forwarded(attempt, "confirmed", session);
    }
    if (!this.context.holdsLease()) return { waitMs: this.context.timings.retryBaseMs };
    const event = eventOf(head, turn, { settings: this.context.settings, registration, thread });
    return this.answered(
      attempt,
      await link.call(ConnectorService.method.ingestMessageEvent, event, INGEST_TIMEOUT_MS),
    );
  }

  private async answered(attempt: Attempt, { status, reason, consumer }: ConnectorMessageEventResponse): Promise<Next> {
    const { link, head, turn } = attempt;
    const staysUnmatched = status === Status.UNMATCHED && turn.failures >= TRIES_PAST_A_MOMENT;
    if (status !== Status.UNMATCHED || staysUnmatched)
      this.context.health.setTalon(staysUnmatched ? UNMATCHED : undefined);
    switch (status) {
      case Status.ACCEPTED: {
        const { agent, sessionId: id = "", continuity = "", replyMode = "" } = consumer?.session ?? {};
        const session = agent && { id, namespace: agent.namespace, agent: agent.name, continuity, replyMode };
        return this.forwarded(attempt, "accepted", id ? session : undefined);
      }
      case Status.DUPLICATE: {
        // We never tried this id, so the message went before this journal knew of it: a restored backup.
        if (!turn.tried && turn.generation === 0) return this.forwarded(attempt, "duplicate");
        const session = await this.confirmer.sessionWith(link, head);
        if (session) return this.forwarded(attempt, "confirmed", session);
        const detail = "No transcript shows the message, so it goes again under a new id.";
        return this.retry(attempt, { reason: "receipt_not_shown", detail }, { newId: true, strike: true });
      }
      case Status.UNMATCHED: {
        const routesMayCome = Date.now() - link.registration.registeredAt < this.context.timings.routeGraceMs;
        return staysUnmatched && !routesMayCome
          ? bury(this.context, head, UNMATCHED)
          : this.retry(attempt, UNMATCHED, { newId: true });
      }
      case Status.IGNORED:
        await this.context.record((tx) =>
          updateMessage(tx, head, { state: "skipped", reason: "ignored", detail: reason }),
        );
        this.context.monitor.count(this.context.settings.id, "in", "skipped");
        return "more";
      case Status.REJECTED:
        return bury(this.context, head, { reason: "rejected", detail: reason });
      default:
        throw new TalonError("talon_error", `Talon answered with status ${status}, which has no meaning.`);
    }
  }

  private async failed(attempt: Attempt, error: TalonError): Promise<Next> {
    const { binding, write } = this.context;
    const { head } = attempt;
    if (error.kind === "talon_refused") return bury(this.context, head, error.problem);
    if (error.kind === "talon_wedged") {
      // Talon keys a Session by conversation and thread, so a thread id gives the chat a fresh one.
      const thread = `thread-${shortHash(`${head.key} ${attempt.turn.generation}`)}`;
      await write((tx) => updateChat(tx, { binding: binding.id, id: head.chat }, { thread }));
      return this.retry(attempt, error.problem, { newId: true, strike: true });
    }
    const unsure = error.kind === "talon_error";
    return this.retry(attempt, error.problem, { unsure, strike: unsure, outage: error.isOutage });
  }

  private async retry(
    { head, turn }: Attempt,
    { reason, detail }: { reason: string; detail: string },
    how: { newId?: boolean; unsure?: boolean; strike?: boolean; outage?: boolean },
  ): Promise<Next> {
    const { monitor, record, settings, timings } = this.context;
    monitor.failedAttempt(settings.id, head, reason);
    const progress: Turn = {
      ...turn,
      generation: turn.generation + Number(Boolean(how.newId)),
      tried: !how.newId,
      unsure: how.unsure || (turn.unsure && !how.newId),
      failures: turn.failures + Number(!how.outage),
      strikes: turn.strikes + Number(Boolean(how.strike)),
      retryAt: how.outage ? undefined : Date.now() + backoff(turn.failures + 1, timings),
    };
    if (progress.strikes >= MOST_STRIKES) return bury(this.context, head, { reason, detail, progress });
    await record((tx) => updateMessage(tx, head, { reason, detail, progress }));
    return how.outage ? "outage" : "more";
  }

  private async forwarded({ head, turn }: Attempt, reason: string, session?: SessionUsed): Promise<Next> {
    const { binding, health, monitor, record, settings, timings } = this.context;
    health.setTalon(undefined);
    await record(async (tx) => {
      await updateMessage(tx, head, { state: "forwarded", reason });
      if (!session) return;
      const writtenAt = Date.now();
      const lastEvent = eventIdOf(head, turn, settings);
      await noteSession(tx, {
        ...session,
        binding: binding.id,
        chat: head.chat,
        lastEvent,
        writtenAt,
        checkAt: writtenAt + timings.recoveryMs,
      });
    });
    monitor.handedOn(settings.id, head);
    if (session) this.hooks.answerAwaited();
    return "more";
  }
}
