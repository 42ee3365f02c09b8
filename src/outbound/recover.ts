/**
 * Talon posts a Session's reply once and never again, so any moment in which we are down loses some.
 * The transcripts still have them.
 */
import type { AccountContext } from "../accounts/context.js";
import type { Conversation } from "../conversations/conversation.js";
import { whereToAnswer } from "../conversations/joining.js";
import { enqueue, outboxScope, type Reply } from "../conversations/outbox.js";
import { entryOf } from "../store/entries.js";
import { deleteMessage, findMessage, type Stored, UNPLACED, updateMessage } from "../store/messages.js";
import { queuedIn } from "../store/queues.js";
import {
  awaitedSessions,
  recheckSessions,
  type StoredSession,
  saveCheckpoint,
  scheduleSessionCheck,
  sessionsToCheck,
} from "../store/sessions.js";
import type { Sql } from "../store/sql.js";
import { Loop, UNTIL_WOKEN } from "../support/loop.js";
import { sameMessage } from "../talon/event-id.js";
import { TalonError } from "../talon/failure.js";
import type { TalonLink } from "../talon/link.js";
import { originOf } from "../talon/sessions.js";
import { readTranscript, type Transcript, type TranscriptMessage, type TranscriptReply } from "../talon/transcript.js";
import type { OutboxRow, Plan } from "./plan.js";

const SESSIONS_AT_ONCE = 16;
const PLACED_AT_ONCE = 500;
/** The wait between looks grows with the wait for an answer, up to this many times the shortest. */
const LONGEST_INTERVAL = 10;

type Finished = TranscriptMessage & { reply: TranscriptReply };

export class Recovery {
  readonly loop: Loop;
  private readonly startedAt = Date.now();
  private recheckedAll = false;

  constructor(private readonly context: AccountContext) {
    this.loop = new Loop(() => this.checkAwaited(), { timings: context.timings, onError() {} });
  }

  /**
   * Runs before a Session's live reply is sent: queues what came before it and was dropped, and finds
   * out whether it is a model's failure. False means that it should wait, since Talon cannot be asked.
   */
  async vet(head: OutboxRow): Promise<boolean> {
    const { binding, sql, timings } = this.context;
    const { session } = head.body;
    const link = this.context.link();
    if (!session || !link) return true;
    const text = (await entryOf(sql, head.id))?.text ?? "";
    try {
      const sessions = (
        await sessionsToCheck(sql, { binding: binding.id, chat: session.chat ?? head.chat, id: session.id })
      ).filter((each) => this.covers(each));
      for (const each of sessions) await this.check(link, each);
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
  private covers({ continuity, replyMode }: StoredSession): boolean {
    return this.context.settings.recoverReplies && continuity.toLowerCase() !== "pinned" && !/review/i.test(replyMode);
  }

  private async checkAwaited(): Promise<number> {
    const { binding, settings, sql, write } = this.context;
    const link = this.context.link();
    if (!link) return UNTIL_WOKEN;
    if (!this.recheckedAll) await write((tx) => recheckSessions(tx, binding.id, Date.now() - settings.maxAgeMs));
    this.recheckedAll = true;

    const awaited = await awaitedSessions(sql, binding.id, SESSIONS_AT_ONCE);
    const due = awaited.filter((session) => (session.checkAt ?? 0) <= Date.now());
    if (due.length === 0) return awaited[0]?.checkAt ? awaited[0].checkAt - Date.now() : UNTIL_WOKEN;
    await Promise.all(
      due.map(async (session) => {
        try {
          if (this.covers(session)) return await this.check(link, session);
          await write((tx) => this.lookAgain(tx, session, null));
        } catch (error) {
          if (!(error instanceof TalonError)) throw error;
          // Only Talon can say that it has no transcripts. A proxy's 404 passes.
          const isDown = error.isOutage && (error.kind !== "talon_unsupported" || error.heardFrom !== "talon");
          // Put back either way, so that a Session which cannot be read does not keep the others from their turn.
          const checkAt = isDown || error.isPassing ? this.nextLook(session) : null;
          await write((tx) => this.lookAgain(tx, session, checkAt));
          if (error.heardFrom === "nothing") throw error;
        }
      }),
    );
    return 0;
  }

  private async check(link: TalonLink, session: StoredSession): Promise<void> {
    const { binding, sql, write } = this.context;
    const isStart = (entry: TranscriptMessage): boolean =>
      session.checkpoint ? entry.id === session.checkpoint : sameMessage(entry.event, session.firstEvent);
    const transcript = await readTranscript(link, session, isStart);
    const replies = unaccountedReplies(transcript, isStart, session.lastEvent);
    const owed = replies.filter(({ reply }) => !reply.withheld);

    const received = await Promise.all(owed.map(({ id }) => findMessage(sql, outboxScope(binding), id)));
    const mayRecover = received.some((row) => !row || cameUnderFormerName(row)) && (await isThisChats(link, session));
    const to = await whereToAnswer(sql, this.context, session.chat);
    await write(async (tx) => {
      if (owed.length > 0) await this.keepPlacesOfOthers(tx, to.chat);
      let position = 0;
      for (const entry of owed) {
        position = Math.max(position + 1, entry.createdAt);
        await this.place(tx, session, entry, { to, position, mayRecover });
      }
      const checkpoint = replies.at(-1)?.id;
      if (checkpoint) await saveCheckpoint(tx, { ...session, checkpoint });
      await this.lookAgain(tx, session, this.stillOwes(session, transcript) ? this.nextLook(session) : null);
    });
    if (mayRecover) this.context.wake("out", to.chat);
  }

  /** Deliveries that are in no transcript go by when they came, on the same scale, so that none is overtaken. */
  private async keepPlacesOfOthers(tx: Sql, chat: string): Promise<void> {
    const queue = { binding: this.context.binding.id, direction: "out", chat } as const;
    for (const row of await queuedIn<Reply, Plan>(tx, queue, PLACED_AT_ONCE)) {
      const isOther = row.position === UNPLACED && (row.progress || !row.body.session);
      if (isOther) await updateMessage(tx, row, { position: row.createdAt * 1000 });
    }
  }

  /** Gives a reply its place in the chat's queue, by the transcript's order. One that never came is queued there. */
  private async place(
    tx: Sql,
    session: StoredSession,
    { id: key, createdAt, reply }: Finished,
    how: { to: Conversation; position: number; mayRecover: boolean },
  ): Promise<void> {
    const { binding } = this.context;
    const { position } = how;
    const scope = outboxScope(binding);
    if (how.mayRecover) {
      const freshAt = createdAt > 0 ? createdAt / 1000 : session.writtenAt;
      const refused = await findMessage(tx, scope, key);
      if (refused && cameUnderFormerName(refused)) await deleteMessage(tx, refused.id);
      const recovered = {
        key,
        text: reply.text,
        modelError: reply.error,
        reason: "recovered",
        endsTurn: true,
        position,
        freshAt,
      };
      // It is queued whatever was found. A look misses a post that another replica is storing just now.
      if (await enqueue(tx, how.to, "agent", recovered)) return;
    }
    const row = await findMessage<Reply, Plan>(tx, scope, key);
    if (row?.state === "queued" && row.binding === binding.id && row.position === UNPLACED && !row.progress) {
      await updateMessage(tx, row, { position, body: { ...row.body, modelError: reply.error } });
    }
  }

  private stillOwes(session: StoredSession, { busy, entries }: Transcript): boolean {
    if (busy) return true;
    const asked = entries.findIndex((entry) => sameMessage(entry.event, session.lastEvent));
    if (asked >= 0 && entries.slice(asked).some((entry) => entry.reply?.finished)) return false;
    // Between two turns a Session is at rest for a moment, with our event still in its queue.
    return Date.now() - session.writtenAt < LONGEST_INTERVAL * this.context.timings.recoveryMs;
  }

  private async lookAgain(tx: Sql, session: StoredSession, checkAt: number | null): Promise<void> {
    await scheduleSessionCheck(tx, { ...session, checkAt, otherwiseAt: Date.now() + this.context.timings.recoveryMs });
  }

  private nextLook({ writtenAt }: StoredSession): number | null {
    const { settings, timings } = this.context;
    const waited = Date.now() - writtenAt;
    if (waited > settings.maxAgeMs) return null;
    return (
      Date.now() + Math.round(Math.min(Math.max(waited / 4, timings.recoveryMs), LONGEST_INTERVAL * timings.recoveryMs))
    );
  }
}

/** After a rename, Talon posts the replies of older Sessions to the old account id. */
function cameUnderFormerName({ state, reason }: Stored): boolean {
  return state === "rejected" && reason === "unknown_account";
}

/** Nothing from before our own event counts, so without one in sight there is nothing. */
function unaccountedReplies(
  { entries }: Transcript,
  isStart: (entry: TranscriptMessage) => boolean,
  lastEvent: string,
): Finished[] {
  let start = entries.findIndex(isStart);
  if (start < 0) start = entries.findIndex((entry) => sameMessage(entry.event, lastEvent));
  return start < 0 ? [] : entries.slice(start + 1).filter((entry): entry is Finished => Boolean(entry.reply?.finished));
}

/** A Connector may pin a Session without saying so. Only one that our own event made is then known to be ours. */
async function isThisChats(link: TalonLink, session: StoredSession): Promise<boolean> {
  const origin = await originOf(link, session, session.chat);
  return origin !== undefined && (session.continuity !== "" || sameMessage(origin.firstEvent, session.firstEvent));
}

/** Used only when no transcript can say. */
function looksFailed(text: string): string | undefined {
  return text.startsWith("Error: ") ? text : undefined;
}
