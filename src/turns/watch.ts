/**
 * Follows each turn until it ends. That recovers a reply which Talon posted while we were down, notices a turn that
 * failed or was lost, counts tokens and sees progress.
 */

import type { AccountContext } from "../accounts/context.js";
import type { Conversation } from "../conversations/conversation.js";
import { headUnderWay } from "../conversations/current-turn.js";
import type { Reply } from "../conversations/outbox.js";
import type { OutboxRow, Plan } from "../outbound/plan.js";
import { causeOf } from "../policy/reasons.js";
import { entryOf } from "../store/entries.js";
import type { ConversationId } from "../store/ids.js";
import { findMessage } from "../store/messages.js";
import type { StoredTurn } from "../store/turns.js";
import { isOpen, recheckSessions, turnOfEvent, turnsToCheck, updateTurn, watchedTurns } from "../store/turns.js";
import { updateMessage } from "../store/update-message.js";
import { Loop, UNTIL_WOKEN } from "../support/loop.js";
import { TalonError } from "../talon/failure.js";
import type { TalonLink } from "../talon/link.js";
import type { SessionRef } from "../talon/transcript.js";
import { readTranscript } from "../talon/transcript.js";
import type { Turns } from "./consumers/consumer.js";
import { DRIVERS } from "./consumers/drivers.js";
import type { Liveness } from "./consumers/liveness.js";
import { endDeletedTurns } from "./deleted.js";
import { rejectionIn, takesNoPictures } from "./fresh-session.js";
import { nextCheckAt, recordObservation } from "./record.js";
import { problemOfTurns } from "./turn-health.js";

const TURNS_AT_ONCE = 16;

export class TurnWatcher {
  readonly loop: Loop;
  /** The agents whose model has said that it takes no pictures. A restart forgets them, as their model may have changed. */
  readonly textOnlyAgents = new Set<string>();
  private readonly healthLoop: Loop;
  private readonly startedAt = Date.now();
  private recheckedAll = false;
  private isFailing = false;

  constructor(
    private readonly context: AccountContext,
    private readonly liveness: Liveness,
  ) {
    this.loop = new Loop(() => this.checkDue(), { timings: context.timings, onError() {} });
    this.healthLoop = new Loop(() => this.checkHealth(), context);
    this.healthLoop.wake();
  }

  stop(): void {
    for (const loop of [this.loop, this.healthLoop]) void loop.stop();
  }

  /**
   * Runs before a reply that Talon has posted is sent: queues what came before it and was dropped, and finds
   * out whether it is a model's failure. False means that it should wait, since Talon cannot be asked.
   */
  async checkReply(head: OutboxRow, conversation: Conversation): Promise<boolean> {
    const link = this.context.link();
    if (!link) return true;
    const { sql, timings } = this.context;
    const { session, event = "" } = head.body;
    const text = session && ((await entryOf(sql, head.id))?.text ?? "");
    const mayStillWait = Date.now() - Math.max(head.createdAt, this.startedAt) < timings.transcriptPatienceMs;
    try {
      if (!session) await this.checkAnswerTo(link, head, await turnOfEvent(sql, conversation.id, event));
      else if (text && !text.includes("Error:")) await this.checkSession(link, conversation.id, session.id);
      // A model can fail before its turn has a row, and without the row the turn could not be made again.
      else if (mayStillWait && rejectionIn(text ?? "") && (await headUnderWay(sql, conversation))) return false;
      else await this.checkFailure(link, head, { conversation, session, text: text ?? "" });
      return true;
    } catch (error) {
      if (!(error instanceof TalonError)) throw error;
      if (error.isTransient && mayStillWait) return false;
      await this.markFailure(head, looksFailed(text ?? ""));
      return true;
    }
  }

  private async checkAnswerTo(link: TalonLink, head: OutboxRow, turn: StoredTurn | undefined): Promise<void> {
    if (turn?.state === "cancelled")
      await this.context.write((tx) => updateMessage(tx, head, { state: "withheld", ...causeOf("stopped") }));
    else if (turn?.consumer === "workflow") await this.check(link, [turn]);
  }

  private async checkSession(link: TalonLink, conversation: ConversationId, session: string): Promise<void> {
    const { binding, sql } = this.context;
    const turns = await turnsToCheck(sql, { binding: binding.id, conversation, session });
    for (const group of groupBySession(turns.filter((turn) => turn.session))) await this.check(link, group);
  }

  /** Reasoning that a failure cut short is removed with the failure's words, so a reply with no text may be one too. */
  private async checkFailure(
    link: TalonLink,
    head: OutboxRow,
    { conversation, session, text }: { conversation: Conversation; session: SessionRef; text: string },
  ): Promise<void> {
    await this.checkSession(link, conversation.id, session.id);
    const { entries } = await readTranscript(link, session, (entry) => entry.id === head.key);
    const said = entries.find((entry) => entry.id === head.key)?.reply;
    await this.markFailure(head, said ? said.error : looksFailed(text));
  }

  private async markFailure({ scope, key }: OutboxRow, modelError: string | undefined): Promise<void> {
    if (!modelError) return;
    await this.context.write(async (tx) => {
      const row = await findMessage<Reply, Plan>(tx, scope, key);
      if (row) await updateMessage(tx, row, { body: { ...row.body, modelError } });
    });
    this.healthLoop.wake();
  }

  private async checkDue(): Promise<number> {
    const { binding, settings, sql, write } = this.context;
    const link = this.context.link();
    if (!link) return UNTIL_WOKEN;
    if (!this.recheckedAll) await write((tx) => recheckSessions(tx, binding.id, Date.now() - settings.maxAgeMs));
    this.recheckedAll = true;
    const watched = await watchedTurns(sql, binding.id, TURNS_AT_ONCE);
    const due = watched.filter((turn) => (turn.checkAt ?? 0) <= Date.now());
    if (due.length === 0) return watched[0]?.checkAt ? watched[0].checkAt - Date.now() : UNTIL_WOKEN;
    await Promise.all(
      groupBySession(due).map(async (group) => this.checkOrReschedule(link, await this.withSessionTurns(group))),
    );
    return 0;
  }

  /** With the turns of the same Session that are not due yet. */
  private async withSessionTurns(group: Turns): Promise<Turns> {
    const [{ binding, conversation, session }] = group;
    const all = session ? await turnsToCheck(this.context.sql, { binding, conversation, session }) : [];
    return groupBySession(all.filter((turn) => turn.session === session))[0] ?? group;
  }

  private async checkOrReschedule(link: TalonLink, turns: Turns): Promise<void> {
    try {
      await this.check(link, turns);
    } catch (error) {
      if (!(error instanceof TalonError)) throw error;
      if (error.kind === "talon_not_ready") return this.context.write((tx) => endDeletedTurns(tx, this.context, turns));
      // Only Talon's own answer shows that it does not serve transcripts. A proxy's 404 counts as an outage.
      const isDown = error.isOutage && (error.kind !== "talon_unsupported" || error.heardFrom !== "talon");
      if (isDown) this.liveness.reset();
      // The turns are rescheduled either way, so that one which cannot be read does not block the checks of the others.
      await this.context.write(async (tx) => {
        for (const turn of turns) {
          const checkAt = isDown || error.isTransient ? nextCheckAt(this.context, turn) : null;
          await updateTurn(tx, turn, { checkAt, state: isOpen(turn) && !checkAt ? "done" : turn.state });
        }
      });
      if (error.heardFrom === "nothing") throw error;
    }
  }

  private async check(link: TalonLink, turns: Turns): Promise<void> {
    const { context, liveness } = this;
    const observation = await DRIVERS[turns[0].consumer].observe({ context, link, liveness }, turns);
    const { reports } = observation;
    for (const { turn, failure } of reports)
      if (failure && takesNoPictures(failure.error)) this.textOnlyAgents.add(turn.agent);
    await context.write((tx) => recordObservation(tx, context, observation));
    const hasUsedTokens =
      context.settings.accountTokensPerDay > 0 && reports.some(({ turn, usage }) => (usage?.tokens ?? 0) > turn.tokens);
    if (this.isFailing || hasUsedTokens || reports.some(({ failure }) => failure)) this.healthLoop.wake();
  }

  /** A problem also ends by itself, at midnight or when its turns have grown old. */
  private async checkHealth(): Promise<number> {
    const problem = await problemOfTurns(this.context);
    this.isFailing = problem !== undefined;
    this.context.health.setAnswers("turns", problem);
    return problem ? this.context.timings.housekeepingMs : UNTIL_WOKEN;
  }
}

/** The turns of one Session share a transcript. Any other turn stands alone. */
function groupBySession(turns: StoredTurn[]): Turns[] {
  const groups = new Map<string, StoredTurn[]>();
  for (const turn of turns) {
    const key = turn.session ? `${turn.conversation} ${turn.session}` : String(turn.id);
    groups.set(key, [...(groups.get(key) ?? []), turn]);
  }
  return [...groups.values()] as Turns[];
}

/** Used only when no transcript can say. */
function looksFailed(text: string): string | undefined {
  return text.startsWith("Error: ") ? text : undefined;
}
