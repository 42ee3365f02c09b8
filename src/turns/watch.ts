/**
 * Follows each turn until it ends. Talon posts a Session's reply once and never again, so any moment in which we are
 * down loses some. The transcripts still have them.
 */

import type { AccountContext } from "../accounts/context.js";
import type { Conversation } from "../conversations/conversation.js";
import { conversationById } from "../conversations/conversation.js";
import { enqueue, outboxScope, type Reply } from "../conversations/outbox.js";
import type { OutboxRow, Plan } from "../outbound/plan.js";
import { entryOf } from "../store/entries.js";
import type { Tx } from "../store/events.js";
import { deleteMessage, findMessage, UNPLACED, updateMessage } from "../store/messages.js";
import { queuedIn } from "../store/queues.js";
import type { Sql } from "../store/sql.js";
import type { TurnState } from "../store/tables.js";
import type { SessionTurn, StoredTurn } from "../store/turns.js";
import { firstEventOf, recheckSessions, saveTurn, turnsToCheck, watchedTurns } from "../store/turns.js";
import { Loop, UNTIL_WOKEN } from "../support/loop.js";
import { sameMessage } from "../talon/event-id.js";
import { TalonError } from "../talon/failure.js";
import type { TalonLink } from "../talon/link.js";
import { originOf } from "../talon/sessions.js";
import { readTranscript, type Transcript, type TranscriptMessage, type TranscriptReply } from "../talon/transcript.js";
import { sessionOf } from "./confirm.js";

const SESSIONS_AT_ONCE = 16;
const PLACED_AT_ONCE = 500;
/** The wait between looks grows with the wait for an answer, up to this many times the shortest. */
const LONGEST_INTERVAL = 10;

type Finished = TranscriptMessage & { reply: TranscriptReply; turn: StoredTurn };
/** Turns in one Session, oldest first. */
type SessionTurns = [SessionTurn, ...SessionTurn[]];

export class TurnWatcher {
  readonly loop: Loop;
  private readonly startedAt = Date.now();
  private recheckedAll = false;

  constructor(private readonly context: AccountContext) {
    this.loop = new Loop(() => this.checkDue(), { timings: context.timings, onError() {} });
  }

  /**
   * Runs before a Session's live reply is sent: queues what came before it and was dropped, and finds
   * out whether it is a model's failure. False means that it should wait, since Talon cannot be asked.
   */
  async checkReply(head: OutboxRow, conversation: Conversation): Promise<boolean> {
    const { binding, sql, timings } = this.context;
    const { session } = head.body;
    const link = this.context.link();
    if (!session || !link) return true;
    const text = (await entryOf(sql, head.id))?.text ?? "";
    try {
      const turns = await turnsToCheck(sql, {
        binding: binding.id,
        conversation: conversation.id,
        session: session.id,
      });
      for (const each of bySession(turns)) if (this.covers(each[0])) await this.check(link, each);
      // Reasoning that a failure cut short is removed with the failure's words, and leaves nothing.
      if (text && !text.includes("Error:")) return true;
      const { entries } = await readTranscript(link, session, (entry) => entry.id === head.key);
      const said = entries.find((entry) => entry.id === head.key)?.reply;
      await this.markFailure(head, said ? said.error : looksFailed(text));
      return true;
    } catch (error) {
      if (!(error instanceof TalonError)) throw error;
      const patient = Date.now() - Math.max(head.createdAt, this.startedAt) < timings.transcriptPatienceMs;
      if (error.isPassing && patient) return false;
      await this.markFailure(head, looksFailed(text));
      return true;
    }
  }

  private async markFailure({ scope, key }: OutboxRow, modelError: string | undefined): Promise<void> {
    if (!modelError) return;
    await this.context.write(async (tx) => {
      const row = await findMessage<Reply, Plan>(tx, scope, key);
      if (row) await updateMessage(tx, row, { body: { ...row.body, modelError } });
    });
  }

  /** A pinned Session is shared, and in review mode an operator decides what goes out. */
  private covers({ continuity, replyMode }: StoredTurn): boolean {
    return this.context.settings.recoverReplies && continuity.toLowerCase() !== "pinned" && !/review/i.test(replyMode);
  }

  private async checkDue(): Promise<number> {
    const { binding, settings, sql, write } = this.context;
    const link = this.context.link();
    if (!link) return UNTIL_WOKEN;
    if (!this.recheckedAll) await write((tx) => recheckSessions(tx, binding.id, Date.now() - settings.maxAgeMs));
    this.recheckedAll = true;
    const watched = await watchedTurns(sql, binding.id, SESSIONS_AT_ONCE);
    const due = watched.filter((turn) => (turn.checkAt ?? 0) <= Date.now());
    if (due.length === 0) return watched[0]?.checkAt ? watched[0].checkAt - Date.now() : UNTIL_WOKEN;
    await Promise.all(
      bySession(due).map(async ([{ conversation, session }]) => {
        const all = await turnsToCheck(sql, { binding: binding.id, conversation, session });
        const [turns] = bySession(all.filter((turn) => turn.session === session));
        try {
          if (turns) await (this.covers(turns[0]) ? this.check(link, turns) : this.lookAgain(turns, false));
        } catch (error) {
          if (!(error instanceof TalonError) || !turns) throw error;
          // Only Talon can say that it has no transcripts. A proxy's 404 passes.
          const isDown = error.isOutage && (error.kind !== "talon_unsupported" || error.heardFrom !== "talon");
          // Put back either way, so that a Session which cannot be read does not keep the others from their turn.
          await this.lookAgain(turns, isDown || error.isPassing);
          if (error.heardFrom === "nothing") throw error;
        }
      }),
    );
    return 0;
  }

  private async check(link: TalonLink, turns: SessionTurns): Promise<void> {
    const { binding, sql, write } = this.context;
    const [oldest] = turns;
    const isStart = (entry: TranscriptMessage): boolean =>
      oldest.checkpoint ? entry.id === oldest.checkpoint : sameMessage(entry.event, oldest.event);
    const transcript = await readTranscript(link, sessionOf(oldest), isStart);
    const replies = unaccountedReplies(transcript, isStart, turns);
    const owed = replies.filter(({ reply }) => !reply.withheld);
    const received = await Promise.all(owed.map(({ id }) => findMessage(sql, outboxScope(binding), id)));
    const mayRecover =
      received.some((row) => !row || row.state === "rejected") && (await isThisChats(sql, link, oldest));
    await write(async (tx) => {
      const to = owed.length > 0 && (await conversationById(tx, this.context, oldest.conversation));
      if (to) await this.keepPlacesOfOthers(tx, to.chat);
      let position = 0;
      for (const entry of owed) {
        position = Math.max(position + 1, entry.createdAt);
        if (to) await this.place(tx, entry, { to, position, mayRecover });
      }
      const checkpoint = replies.at(-1)?.id ?? oldest.checkpoint;
      for (const turn of turns) {
        const state = turn.state === "running" ? this.stateOf(turn, transcript, turn === turns.at(-1)) : turn.state;
        await saveTurn(tx, {
          id: turn.id,
          state,
          checkpoint,
          checkAt: state === "running" ? this.nextLook(turn) : null,
        });
      }
    });
  }

  /** Deliveries that are in no transcript go by when they came, on the same scale, so that none is overtaken. */
  private async keepPlacesOfOthers(tx: Tx, chat: string): Promise<void> {
    const queue = { binding: this.context.binding.id, direction: "out", chat } as const;
    for (const row of await queuedIn<Reply, Plan>(tx, queue, PLACED_AT_ONCE)) {
      const isOther = row.position === UNPLACED && (row.progress || !row.body.session);
      if (isOther) await updateMessage(tx, row, { position: row.createdAt * 1000 });
    }
  }

  /** Gives a reply its place in the chat's queue, by the transcript's order. One that never came is queued there. */
  private async place(
    tx: Tx,
    { id: key, createdAt, reply, turn }: Finished,
    how: { to: Conversation; position: number; mayRecover: boolean },
  ): Promise<void> {
    const { binding } = this.context;
    const { position } = how;
    const scope = outboxScope(binding);
    if (how.mayRecover) {
      const freshAt = createdAt > 0 ? createdAt / 1000 : turn.startedAt;
      const refused = await findMessage<Reply, Plan>(tx, scope, key);
      if (refused?.body.forUnknownAccount) await deleteMessage(tx, refused.id);
      const recovered = { key, text: reply.text, modelError: reply.error, reason: "recovered", position, freshAt };
      // It is queued whatever was found. A look misses a post that another replica is storing just now.
      if (await enqueue(tx, how.to, "agent", { ...recovered, endsTurn: true, turn: turn.message ?? undefined })) return;
    }
    const row = await findMessage<Reply, Plan>(tx, scope, key);
    if (row?.state === "queued" && row.binding === binding.id && row.position === UNPLACED && !row.progress) {
      await updateMessage(tx, row, { position, body: { ...row.body, modelError: reply.error } });
    }
  }

  private stateOf(turn: StoredTurn, { busy, entries }: Transcript, isLatest: boolean): TurnState {
    const asked = entries.findIndex((entry) => sameMessage(entry.event, turn.event));
    const answer = asked < 0 ? undefined : entries.slice(asked).find((entry) => entry.reply?.finished)?.reply;
    if (answer && !(busy && isLatest)) return answer.error ? "failed" : "done";
    // Between two turns a Session is at rest for a moment, with our event still in its queue.
    const mayStillCome = busy || Date.now() - turn.startedAt < LONGEST_INTERVAL * this.context.timings.recoveryMs;
    return mayStillCome && this.nextLook(turn) ? "running" : "failed";
  }

  private async lookAgain(turns: SessionTurns, isWanted: boolean): Promise<void> {
    await this.context.write(async (tx) => {
      for (const turn of turns) {
        const checkAt = isWanted ? this.nextLook(turn) : null;
        await saveTurn(tx, { ...turn, checkAt, state: turn.state === "running" && !checkAt ? "done" : turn.state });
      }
    });
  }

  private nextLook({ startedAt }: StoredTurn): number | null {
    const { settings, timings } = this.context;
    const waited = Date.now() - startedAt;
    if (waited > settings.maxAgeMs) return null;
    return (
      Date.now() + Math.round(Math.min(Math.max(waited / 4, timings.recoveryMs), LONGEST_INTERVAL * timings.recoveryMs))
    );
  }
}

function bySession(turns: StoredTurn[]): SessionTurns[] {
  const groups = new Map<string, StoredTurn[]>();
  for (const turn of turns) {
    const key = `${turn.conversation} ${turn.session}`;
    if (turn.session) groups.set(key, [...(groups.get(key) ?? []), turn]);
  }
  return [...groups.values()] as SessionTurns[];
}

/** Nothing from before our own event counts, so without one in sight there is nothing. */
function unaccountedReplies(
  { entries }: Transcript,
  isStart: (entry: TranscriptMessage) => boolean,
  turns: SessionTurns,
): Finished[] {
  const turnOf = (entry: TranscriptMessage): SessionTurn | undefined =>
    turns.find(({ event }) => sameMessage(entry.event, event));
  let start = entries.findIndex(isStart);
  if (start < 0) start = entries.findIndex(turnOf);
  let [turn] = turns;
  return entries.slice(start < 0 ? entries.length : start).flatMap((entry, index) => {
    turn = turnOf(entry) ?? turn;
    return index > 0 && entry.reply?.finished ? { ...entry, reply: entry.reply, turn } : [];
  });
}

/** A Connector may pin a Session without saying so. Only one that our own event made is then known to be ours. */
async function isThisChats(sql: Sql, link: TalonLink, turn: SessionTurn): Promise<boolean> {
  const origin = await originOf(link, sessionOf(turn), turn.chat);
  return (
    origin !== undefined &&
    (turn.continuity !== "" || sameMessage(origin.firstEvent, (await firstEventOf(sql, turn.session)) ?? ""))
  );
}

/** Used only when no transcript can say. */
function looksFailed(text: string): string | undefined {
  return text.startsWith("Error: ") ? text : undefined;
}
