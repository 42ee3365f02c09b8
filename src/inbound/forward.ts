import type { AccountContext } from "../accounts/context.js";
import type { CrashGuard } from "../accounts/crash-guard.js";
import { deadLetter, EXPIRED, isExpired } from "../accounts/dead-letters.js";
import { conversationOf, standingOf } from "../conversations/conversation.js";
import { gate } from "../conversations/gate.js";
import {
  type ConnectorMessageEventResponse,
  ConnectorMessageEventStatus as Status,
} from "../gen/talon/external/connectors_pb.js";
import { ConnectorService } from "../gen/talon/v1/connectors_pb.js";
import { getChat, updateChat } from "../store/chats.js";
import type { ChatId } from "../store/ids.js";
import { ONE_MESSAGE } from "../store/journal.js";
import { updateMessage } from "../store/messages.js";
import { queuedIn } from "../store/queues.js";
import { latestSession, noteSession } from "../store/sessions.js";
import { shortHash } from "../support/crypto.js";
import type { Cause } from "../support/errors.js";
import type { Next } from "../support/lanes.js";
import { backoff, MINUTE } from "../support/time.js";
import { TalonError } from "../talon/failure.js";
import type { TalonLink } from "../talon/link.js";
import type { Confirmer, SessionUsed } from "./confirm.js";
import { eventIdOf, eventOf } from "./event.js";
import type { Interrupter } from "./interrupt.js";
import type { TurnMaker } from "./make-turn.js";
import { MERGE_LIMIT } from "./merge.js";
import { next, type TurnOutcome } from "./phase.js";
import { hasPicture, hasTurn, type InboxRow, type TurnRow, talonChatOf } from "./turn.js";

/** Long, because a call that we cut can wedge the conversation in Talon. */
const INGEST_TIMEOUT_MS = 2 * MINUTE;
/** Applying a class again takes its routes and its readiness away for a moment, before we hear of it. */
const TRIES_PAST_A_MOMENT = 3;
const UNMATCHED: Cause = {
  reason: "unmatched",
  detail: "No Connector matched the message that Talon last got.",
  remedy: "Run `talon-imessage connect`, then `talon-imessage messages retry --all --reason unmatched`.",
};
const NOT_SHOWN: Cause = {
  reason: "receipt_not_shown",
  detail: "No transcript shows the message, so it goes again under a new id.",
};
const SESSION_BUSY: Cause = {
  reason: "session_busy",
  detail: "It has a picture, which a turn that is under way would not see.",
};

export interface ForwardParts {
  turns: TurnMaker;
  confirmer: Confirmer;
  interrupter: Interrupter;
  crashes: CrashGuard;
  /** A Session now owes an answer. */
  answerAwaited(): void;
}

/** Takes each chat's queue to Talon, one turn at a time. */
export class Forwarder {
  constructor(
    private readonly context: AccountContext,
    private readonly parts: ForwardParts,
  ) {}

  async step(chat: ChatId): Promise<Next> {
    const { binding, settings, sql } = this.context;
    const link = this.context.link();
    if (!link) return "outage";
    const queue = { binding: binding.id, direction: "in", chat } as const;
    const [head, ...rest]: InboxRow[] = await queuedIn(sql, queue, settings.mergeWindowMs > 0 ? MERGE_LIMIT : 1);
    if (!head) return "idle";
    if (isExpired(head, settings)) return deadLetter(this.context, head, EXPIRED);
    if (head.body.command) return this.parts.interrupter.step(link, head);
    const standing = await standingOf(sql, conversationOf(this.context, head));
    const verdict = gate(standing, head.body.byOwner ? "owner" : "person");
    if (verdict === "wait") return "idle";
    if (verdict !== "pass") return (await this.parts.turns.setAside([head], "skipped", standing)).next;
    const waitMs = (head.dueAt ?? 0) - Date.now();
    if (waitMs > 0) return { waitMs };
    return this.parts.crashes.watch(head, () =>
      hasTurn(head) ? this.resume(link, head) : this.begin(link, [head, ...rest]),
    );
  }

  private async begin(link: TalonLink, queued: [InboxRow, ...InboxRow[]]): Promise<Next> {
    const made = await this.parts.turns.make(link, queued).catch((error: unknown) => {
      if (!(error instanceof TalonError)) throw error;
      this.context.health.setTalon(error.problem);
      return { next: "outage" } as const;
    });
    if ("next" in made) return made.next;
    return made.head.progress.phase.name === "in_flight" ? this.call(link, made.head) : "more";
  }

  private async resume(link: TalonLink, stored: TurnRow): Promise<Next> {
    const { confirmer, turns } = this.parts;
    const { registeredAt } = link.registration;
    // A call that is still marked as in flight was cut by a crash.
    const head = stored.phase === "in_flight" ? after(stored, { type: "cut", unsure: false, outage: true }) : stored;
    const { phase } = head.progress;
    try {
      const isOutdated = await turns.isOutdated(link, head);
      // In each case Talon would take the event as new although it may have the message.
      if (phase.name === "in_doubt" && (phase.unsure || phase.registeredAt !== registeredAt || isOutdated)) {
        const session = await this.sessionWith(link, head);
        if (session) return await this.forwarded(head, "confirmed", session);
      }
      if (isOutdated) return await turns.undo(head);
      if (phase.name === "ready" && hasPicture(head.progress) && (await confirmer.isAnswering(link, head)))
        return await this.hold(head);
    } catch (error) {
      return this.failed(head, error);
    }
    const { progress } = after(head, { type: "call", registeredAt });
    // That an id may have reached Talon is on disk before it does.
    const marked = await this.context.write((tx) =>
      updateMessage(tx, stored, { reason: phase.name === "ready" ? "in_flight" : undefined, progress }),
    );
    return this.call(link, { ...marked, progress });
  }

  private sessionWith(link: TalonLink, head: TurnRow): Promise<SessionUsed | undefined> {
    return this.parts.crashes.whileWaiting(head, this.parts.confirmer.sessionWith(link, head));
  }

  private async hold(head: TurnRow): Promise<Next> {
    const { timings, write } = this.context;
    if (head.reason !== SESSION_BUSY.reason) await write((tx) => updateMessage(tx, head, SESSION_BUSY));
    return { waitMs: 2 * timings.retryBaseMs };
  }

  private async call(link: TalonLink, head: TurnRow): Promise<Next> {
    const { binding, holdsLease, settings, sql, timings } = this.context;
    const thread = (await getChat(sql, binding.id, talonChatOf(head)))?.thread ?? undefined;
    if (!holdsLease()) return { waitMs: timings.retryBaseMs };
    const event = eventOf(head, { settings, registration: link.registration, thread });
    let answer: ConnectorMessageEventResponse;
    try {
      answer = await link.call(ConnectorService.method.ingestMessageEvent, event, INGEST_TIMEOUT_MS);
    } catch (error) {
      return this.failed(head, error);
    }
    // Whatever fails from here on, the call has arrived.
    return this.answered(link, head, answer).catch((error: unknown) =>
      this.failed(after(head, { type: "cut", unsure: false, outage: true }), error),
    );
  }

  private async answered(
    link: TalonLink,
    head: TurnRow,
    { status, reason, consumer }: ConnectorMessageEventResponse,
  ): Promise<Next> {
    const { health, monitor, writeWithRetry, settings, timings } = this.context;
    const { phase } = head.progress;
    const staysUnmatched = status === Status.UNMATCHED && phase.failures >= TRIES_PAST_A_MOMENT;
    if (status !== Status.UNMATCHED || staysUnmatched) health.setTalon(staysUnmatched ? UNMATCHED : undefined);
    switch (status) {
      case Status.ACCEPTED: {
        const { agent, sessionId: id = "", continuity = "", replyMode = "" } = consumer?.session ?? {};
        const session = agent && { id, namespace: agent.namespace, agent: agent.name, continuity, replyMode };
        return this.forwarded(head, "accepted", id ? session : undefined);
      }
      case Status.DUPLICATE: {
        // We never tried this id, so the message went before this journal knew of it: a restored backup.
        const isFirstTry = phase.name === "in_flight" && !phase.wasInDoubt && phase.generation + phase.failures === 0;
        if (isFirstTry) return this.forwarded(head, "duplicate");
        const session = await this.sessionWith(link, head);
        return session
          ? this.forwarded(head, "confirmed", session)
          : this.note(head, { type: "id_used_up", strike: true }, NOT_SHOWN);
      }
      case Status.UNMATCHED: {
        const routesMayCome = Date.now() - link.registration.registeredAt < timings.routeGraceMs;
        return this.note(
          head,
          staysUnmatched && !routesMayCome ? { type: "refused" } : { type: "id_used_up", strike: false },
          UNMATCHED,
        );
      }
      case Status.IGNORED: {
        const { progress } = after(head, { type: "refused" });
        await writeWithRetry((tx) =>
          updateMessage(tx, head, { state: "skipped", reason: "ignored", detail: reason, progress }),
        );
        monitor.count(settings.id, "in", "skipped");
        return "more";
      }
      case Status.REJECTED:
        return this.note(head, { type: "refused" }, { reason: "rejected", detail: reason });
      default:
        throw new TalonError("talon_error", `Talon answered with status ${status}, which has no meaning.`);
    }
  }

  private async failed(head: TurnRow, error: unknown): Promise<Next> {
    if (!(error instanceof TalonError)) throw error;
    const { binding, health, sql, write } = this.context;
    const { kind, problem, isOutage: outage, isUnsure: unsure } = error;
    const { generation, failures } = head.progress.phase;
    if (outage || kind === "agent_missing" || (kind === "talon_not_ready" && failures >= TRIES_PAST_A_MOMENT))
      health.setTalon(problem);
    if (kind === "talon_refused" || kind === "too_large") return this.note(head, { type: "refused" }, problem);
    // Failing to make a chat's first Session wedges it. Talon keys a Session by thread too, so a thread gets past that.
    if (
      kind === "talon_wedged" ||
      (kind === "agent_missing" && !(await latestSession(sql, binding.id, talonChatOf(head))))
    ) {
      await write((tx) =>
        updateChat(tx, binding.id, talonChatOf(head), { thread: `thread-${shortHash(`${head.key} ${generation}`)}` }),
      );
      return this.note(head, { type: "id_used_up", strike: kind === "talon_wedged" }, problem);
    }
    const mayHaveArrived = unsure || (kind === "talon_unreachable" && error.heardFrom !== "nothing");
    return this.note(head, mayHaveArrived ? { type: "cut", unsure, outage } : { type: "not_taken", outage }, problem);
  }

  private async note(head: TurnRow, outcome: TurnOutcome, cause: Cause): Promise<Next> {
    const { monitor, writeWithRetry, settings, timings } = this.context;
    const { progress } = after(head, outcome);
    if (progress.phase.name === "ended") return deadLetter(this.context, head, { ...cause, progress });
    monitor.failedAttempt(settings.id, head, cause.reason);
    const outage = "outage" in outcome && outcome.outage;
    const dueAt = outage ? null : Date.now() + backoff(progress.phase.failures, timings);
    await writeWithRetry((tx) =>
      updateMessage(tx, head, { reason: cause.reason, detail: cause.detail, progress, dueAt }),
    );
    return outage ? "outage" : "more";
  }

  private async forwarded(head: TurnRow, reason: string, session?: SessionUsed): Promise<Next> {
    const { binding, health, monitor, writeWithRetry, settings, timings } = this.context;
    health.setTalon(undefined);
    await writeWithRetry(async (tx) => {
      await updateMessage(tx, head, { state: "forwarded", reason, progress: after(head, { type: "taken" }).progress });
      if (!session) return;
      const writtenAt = Date.now();
      const lastEvent = eventIdOf(head, settings);
      await noteSession(tx, {
        ...session,
        binding: binding.id,
        chat: talonChatOf(head),
        lastEvent,
        writtenAt,
        checkAt: writtenAt + timings.recoveryMs,
      });
    }, ONE_MESSAGE);
    monitor.handedOn(settings.id, head);
    if (session) this.parts.answerAwaited();
    return "more";
  }
}

function after(head: TurnRow, outcome: TurnOutcome): TurnRow {
  return { ...head, progress: { ...head.progress, phase: next(head.progress.phase, outcome) } };
}
