import { isDeepStrictEqual } from "node:util";
import type { AccountContext } from "../accounts/context.js";
import { deadLetter, EXPIRED, isExpired } from "../accounts/dead-letters.js";
import type { Conversation } from "../conversations/conversation.js";
import { conversationOf } from "../conversations/conversation.js";
import type { Received } from "../conversations/inbox.js";
import { starterOf, turnFacts } from "../conversations/inbox.js";
import {
  type ConnectorMessageEventResponse,
  ConnectorMessageEventStatus as Status,
} from "../gen/talon/external/connectors_pb.js";
import { ConnectorService } from "../gen/talon/v1/connectors_pb.js";
import { mayStartTurn } from "../policy/policy.js";
import { holdFor } from "../policy/reasons.js";
import { updateConversation } from "../store/conversations.js";
import type { ChatId } from "../store/ids.js";
import { ONE_MESSAGE, StaleError } from "../store/journal.js";
import { getMessage } from "../store/messages.js";
import { queuedIn, queueHead } from "../store/queues.js";
import type { HoldReason } from "../store/tables/messages.js";
import { insertTurn, latestSessionTurn } from "../store/turns.js";
import { updateMessage } from "../store/update-message.js";
import { shortHash } from "../support/crypto.js";
import type { Cause } from "../support/errors.js";
import type { Next, StepResult } from "../support/lanes.js";
import { nextAfter } from "../support/lanes.js";
import { backoff, MINUTE } from "../support/time.js";
import { consumerOf, describeConsumer } from "../talon/connectors.js";
import { TalonError } from "../talon/failure.js";
import type { TalonLink } from "../talon/link.js";
import { deleteSession } from "../talon/sessions.js";
import type { TurnBuilder } from "./build.js";
import type { Canceller } from "./cancel.js";
import type { Confirmer } from "./confirm.js";
import type { Taken } from "./consumers/consumer.js";
import { sessionOf } from "./consumers/session.js";
import { eventIdOf, eventOf } from "./event.js";
import { MERGE_LIMIT } from "./merge.js";
import { next, type TurnOutcome } from "./phase.js";
import { firstLookMs } from "./record.js";
import { noteResumed, resume } from "./resume.js";
import type { Router } from "./router.js";
import type { TurnContent } from "./turn.js";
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
const ROUTE_GONE: Cause = {
  reason: "route_not_ready",
  detail: "Its Connector was not there, and is being made again.",
};
const NOT_SHOWN: Cause = {
  reason: "receipt_not_shown",
  detail: "No transcript shows the message, so it goes again under a new id.",
};
const UNKNOWN_CONSUMER = { ...consumerOf({}, ""), connector: "", session: null, run: null };

export interface ForwardParts {
  router: Router;
  turns: TurnBuilder;
  confirmer: Confirmer;
  canceller: Canceller;
}

/** A turn on its way to Talon. */
interface Attempt {
  link: TalonLink;
  conversation: Conversation;
  head: TurnRow;
}

/** Takes each chat's queue to Talon, one turn at a time. */
export class Forwarder {
  constructor(
    private readonly context: AccountContext,
    private readonly parts: ForwardParts,
  ) {}

  async step(chat: ChatId): Promise<Next> {
    const { binding, crashes, settings, sql } = this.context;
    const link = this.context.link();
    if (!link) return "outage";
    const queue = { binding: binding.id, direction: "in", chat } as const;
    const found = await queueHead<Received, TurnContent>(sql, queue);
    if (!found) return "idle";
    const { row: head, state } = found;
    if (isExpired(head, settings)) return deadLetter(this.context, head, EXPIRED);
    const conversation = await conversationOf(sql, this.context, { chat, subject: head.subject, state });
    if (head.body.command) return this.parts.canceller.step(link, conversation, head);
    const decision = mayStartTurn({ lineIsBehind: !this.context.isCaughtUp(chat), ...turnFacts(conversation, head) });
    if ("drop" in decision) return (await this.parts.turns.setAside([head], "skipped", decision.drop)).next;
    if ("hold" in decision) return this.hold(head, decision.hold, "idle");
    const waitMs = (head.dueAt ?? 0) - Date.now();
    if (waitMs > 0) return { waitMs };

    const result = await crashes.watch(head, () =>
      this.advance(link, conversation, found).catch((error: unknown): Next => {
        if (!(error instanceof TalonError)) throw error;
        this.context.health.setTalon(error.problem);
        return "outage";
      }),
    );
    return nextAfter(result, found);
  }

  private async advance(
    link: TalonLink,
    conversation: Conversation,
    { row: head, hasContext, isLast }: { row: InboxRow; hasContext: boolean; isLast: boolean },
  ): Promise<StepResult> {
    const { binding, crashes, settings, sql, write } = this.context;
    const { router, turns } = this.parts;
    // A call that may have arrived is seen through where it went.
    if (hasTurn(head) && head.progress.phase.name !== "ready") return this.tryAgain({ link, conversation, head });
    const { target, problem } = await crashes.whileWaiting(head, "talon", () =>
      router.routeOf(link, conversation, head),
    );
    if (problem) {
      const { reason, detail } = problem;
      if (head.detail !== detail) await write((tx) => updateMessage(tx, head, { hold: "route", reason, detail }));
      return { waitMs: router.retryMs };
    }
    if (hasTurn(head))
      return isDeepStrictEqual(head.progress.target, target)
        ? this.tryAgain({ link, conversation, head })
        : turns.undo(head, "rerouted");
    const queue = { binding: binding.id, direction: "in", chat: head.chat } as const;
    const others: InboxRow[] = isLast || settings.mergeWindowMs === 0 ? [] : await queuedIn(sql, queue, MERGE_LIMIT);
    const queued: [InboxRow, ...InboxRow[]] = [head, ...others.filter(({ id }) => id !== head.id)];
    const built = await turns.build(link, conversation, { queued, hasContext, target });
    if ("next" in built) return built.next;
    return built.head.phase === "in_flight" ? this.call({ link, conversation, head: built.head }) : "more";
  }

  private async tryAgain({ link, conversation, head: stored }: Attempt): Promise<StepResult> {
    const { confirmer, turns } = this.parts;
    const { crashes, timings, write } = this.context;
    const { registeredAt } = link.registration;
    // A call that is still marked as in flight was cut by a crash.
    const head = stored.phase === "in_flight" ? after(stored, { type: "cut", unsure: false, outage: true }) : stored;
    const attempt = { link, conversation, head };
    const { phase } = head.progress;
    try {
      const isOutdated = !head.progress.resumes && (await turns.isOutdated(link, head));
      // In each case Talon would take the event as new although it may have the message.
      if (phase.name === "in_doubt" && (phase.unsure || phase.registeredAt !== registeredAt || isOutdated)) {
        const taken = await this.consumerWith(attempt);
        if (taken) return await this.forwarded(attempt, "confirmed", taken);
      }
      if (isOutdated) return await turns.undo(head);
      const mustWait = phase.name === "ready" && hasPicture(head.progress);
      if (
        mustWait &&
        (await crashes.whileWaiting(head, "talon", () => confirmer.isAnswering(link, conversation, head)))
      )
        return await this.hold(head, "session_busy", { waitMs: 2 * timings.retryBaseMs });
    } catch (error) {
      return this.failed(attempt, error);
    }
    const { progress } = after(head, { type: "call", registeredAt });
    // That an id may have reached Talon is on disk before it does.
    const reason = phase.name === "ready" || stored.hold ? "in_flight" : undefined;
    const marked = await write((tx) => updateMessage(tx, stored, { reason, progress }, conversation));
    return this.call({ ...attempt, head: { ...marked, progress } });
  }

  private consumerWith({ link, conversation, head }: Attempt): Promise<Taken | undefined> {
    return this.context.crashes.whileWaiting(head, "talon", () =>
      this.parts.confirmer.consumerWith(link, conversation, head),
    );
  }

  private async hold(head: InboxRow, hold: HoldReason, next: Next): Promise<Next> {
    if (head.hold !== hold) await this.context.write((tx) => updateMessage(tx, head, holdFor(hold)));
    return next;
  }

  private async call(attempt: Attempt): Promise<StepResult> {
    const { link, conversation, head } = attempt;
    const { crashes, holdsLease, settings, timings } = this.context;
    if (!holdsLease()) return { waitMs: timings.retryBaseMs };
    if (head.progress.resumes) return this.resumeRun(attempt, head.progress.resumes);
    const event = eventOf(head, {
      settings,
      registration: link.registration,
      thread: conversation.thread ?? undefined,
    });
    const ingest = () => link.call(ConnectorService.method.ingestMessageEvent, event, INGEST_TIMEOUT_MS);
    let answer: ConnectorMessageEventResponse;
    try {
      answer = await crashes.whileWaiting(head, "talon", ingest);
    } catch (error) {
      return this.failed(attempt, error);
    }
    // Whatever fails from here on, the call has arrived.
    return this.answered(attempt, answer).catch((error: unknown) =>
      this.failed({ ...attempt, head: after(head, { type: "cut", unsure: false, outage: true }) }, error),
    );
  }

  private async resumeRun(attempt: Attempt, resumes: NonNullable<TurnContent["resumes"]>): Promise<StepResult> {
    const { link, head } = attempt;
    const { crashes, monitor, settings, writeWithRetry } = this.context;
    try {
      if (!(await crashes.whileWaiting(head, "talon", () => resume(this.context, link, resumes))))
        return await this.parts.turns.undo(head, "run_has_moved_on");
    } catch (error) {
      return this.failed(attempt, error);
    }
    await writeWithRetry(async (tx) => {
      const detail = `It answered the pause ${resumes.stepId} of a Workflow's run.`;
      await updateMessage(tx, head, {
        state: "forwarded",
        reason: "resumed",
        detail,
        progress: after(head, { type: "taken" }).progress,
      });
      await noteResumed(tx, resumes.turn);
    });
    monitor.handedOn(settings.id, head);
    return "done";
  }

  private async answered(
    attempt: Attempt,
    { status, reason, consumer, connectorName: connector, namespace }: ConnectorMessageEventResponse,
  ): Promise<StepResult> {
    const { link, head } = attempt;
    const { health, monitor, writeWithRetry, settings, timings } = this.context;
    const { phase } = head.progress;
    if (status === Status.UNMATCHED && (head.progress.target || settings.agent)) {
      // The router makes the Connector again, or says why it cannot.
      this.parts.router.forget();
      return this.note(head, { type: "id_used_up", strike: false }, ROUTE_GONE);
    }
    const staysUnmatched = status === Status.UNMATCHED && phase.failures >= TRIES_PAST_A_MOMENT;
    if (status !== Status.UNMATCHED || staysUnmatched) health.setTalon(staysUnmatched ? UNMATCHED : undefined);
    switch (status) {
      case Status.ACCEPTED: {
        const session = consumer?.session?.sessionId || null;
        return this.forwarded(
          attempt,
          "accepted",
          consumer && { ...consumerOf(consumer, namespace || settings.namespace), connector, session },
        );
      }
      case Status.DUPLICATE: {
        // We never tried this id, so the message went before this journal knew of it: a restored backup.
        const isFirstTry = phase.name === "in_flight" && !phase.wasInDoubt && phase.generation + phase.failures === 0;
        if (isFirstTry) return this.forwarded(attempt, "duplicate");
        const taken = await this.consumerWith(attempt);
        return taken
          ? this.forwarded(attempt, "confirmed", taken)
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

  private async failed({ conversation, head }: Attempt, error: unknown): Promise<Next> {
    if (!(error instanceof TalonError)) throw error;
    const { health, sql, write } = this.context;
    const { kind, problem, isOutage: outage, isUnsure: unsure } = error;
    const { generation, failures } = head.progress.phase;
    const isRouted = head.progress.target || this.context.settings.agent;
    if (isRouted && (kind === "agent_missing" || kind === "talon_not_ready")) this.parts.router.forget();
    if (outage || kind === "agent_missing" || (kind === "talon_not_ready" && failures >= TRIES_PAST_A_MOMENT))
      health.setTalon(problem);
    if (kind === "talon_refused" || kind === "too_large") return this.note(head, { type: "refused" }, problem);
    // Failing to make a chat's first Session wedges it. Talon keys a Session by thread too, so a thread gets past that.
    if (kind === "talon_wedged" || (kind === "agent_missing" && !(await latestSessionTurn(sql, conversation.id)))) {
      await write((tx) =>
        updateConversation(tx, conversation.id, { thread: `thread-${shortHash(`${head.key} ${generation}`)}` }),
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

  private async forwarded({ link, conversation, head }: Attempt, reason: string, taken?: Taken): Promise<StepResult> {
    const { binding, health, monitor, writeWithRetry, settings, sql } = this.context;
    health.setTalon(undefined);
    const turn = { event: eventIdOf(head), ...UNKNOWN_CONSUMER, ...taken };
    const isWatched = Boolean(turn.session ?? turn.target);
    const through = turn.connector && `The Connector ${turn.connector}`;
    const detail = isWatched ? `${through || "Talon"} gave it to ${describeConsumer(turn)}.` : undefined;
    await writeWithRetry(async (tx) => {
      await updateMessage(tx, head, {
        state: "forwarded",
        reason,
        detail,
        progress: after(head, { type: "taken" }).progress,
      });
      await insertTurn(tx, {
        binding: binding.id,
        conversation: conversation.id,
        chat: talonChatOf(head),
        message: head.id,
        origin: head.origin,
        sender: starterOf(head.body),
        startedAt: Date.now(),
        state: isWatched ? "running" : "done",
        checkAt: isWatched ? Date.now() + firstLookMs(this.context) : null,
        ...turn,
      });
      const consumer = turn.consumer === "session" ? null : turn.consumer;
      if (taken && consumer !== conversation.consumer) await updateConversation(tx, conversation.id, { consumer });
    }, ONE_MESSAGE).catch(async (error: unknown) => {
      // Its writer was erased while the call was under way, so the erasure may have missed the Session that it made.
      const isErased = error instanceof StaleError && !(await getMessage(sql, head.id));
      if (isErased && turn.session && conversation.kind === "dm" && turn.continuity !== "pinned")
        await deleteSession(link, sessionOf(turn)).catch(() => {});
      throw error;
    });
    monitor.handedOn(settings.id, head);
    return "done";
  }
}

function after(head: TurnRow, outcome: TurnOutcome): TurnRow {
  return { ...head, progress: { ...head.progress, phase: next(head.progress.phase, outcome) } };
}
