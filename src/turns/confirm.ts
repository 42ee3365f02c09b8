/** Asks Talon's transcripts what its answers do not say: whether an event arrived, and whether a turn is under way. */

import type { AccountContext } from "../accounts/context.js";
import { LONGEST_TURN_MS } from "../conversations/control.js";
import type { Conversation } from "../conversations/conversation.js";
import { agentsOf } from "../conversations/sessions.js";
import type { ChatId } from "../store/ids.js";
import type { SessionTurn, StoredTurn } from "../store/turns.js";
import { latestSessionTurn } from "../store/turns.js";
import { sleep } from "../support/time.js";
import { sameMessage } from "../talon/event-id.js";
import { orNothing } from "../talon/failure.js";
import type { TalonLink } from "../talon/link.js";
import { sessionsOfChat } from "../talon/sessions.js";
import type { SessionRef } from "../talon/transcript.js";
import { readTranscript } from "../talon/transcript.js";
import { eventIdOf } from "./event.js";
import { type TurnRow, talonChatOf } from "./turn.js";

export type SessionUsed = SessionRef & Pick<StoredTurn, "continuity" | "replyMode">;

export function sessionOf({ session: id, namespace, agent, continuity, replyMode }: SessionTurn): SessionUsed {
  return { id, namespace, agent, continuity, replyMode };
}

const CLOCK_SLACK_MS = 60_000;

export class Confirmer {
  constructor(
    private readonly context: AccountContext,
    private readonly isTyping: (chat: string) => boolean,
  ) {}

  /** The Session that provably has the message, or undefined. Throws while Talon cannot be asked. */
  async sessionWith(link: TalonLink, conversation: Conversation, row: TurnRow): Promise<SessionUsed | undefined> {
    const { sql } = this.context;
    const giveUpAt = Date.now() + this.context.timings.stuckSessionMs;
    const latest = await latestSessionTurn(sql, conversation.id);
    const usual = latest && sessionOf(latest);
    if (usual && (await this.shows(link, usual, row, giveUpAt))) return usual;

    // The cut call may have been the one that made the Session, and then we never learnt its id.
    for (const agent of await agentsOf(sql, link, conversation)) {
      const sessions = (await orNothing(sessionsOfChat(link, agent, talonChatOf(row)))) ?? [];
      const likely = sessions.find(({ firstEvent }) => this.isEventOf(row, firstEvent)) ?? sessions[0];
      if (likely && likely.id !== usual?.id && (await this.shows(link, likely, row, giveUpAt)))
        return { ...likely, continuity: "" };
    }
    return undefined;
  }

  /** Whether an event would now be fed into a running turn. */
  async isAnswering(link: TalonLink, conversation: Conversation, row: TurnRow): Promise<boolean> {
    const latest = await latestSessionTurn(this.context.sql, conversation.id);
    if (!latest || /^new/i.test(latest.continuity)) return false;
    return this.isBusy(link, latest, { chat: row.chat, since: row.progress.madeAt });
  }

  /** `since` is when the wait for it began. A Session that is busy without typing is taken to be stuck. */
  async isBusy(
    link: TalonLink,
    latest: SessionTurn,
    { chat, since }: { chat: ChatId; since: number },
  ): Promise<boolean> {
    const { timings } = this.context;
    if (Date.now() - since > (this.isTyping(chat) ? LONGEST_TURN_MS : timings.typingTimeoutMs)) return false;
    const isLast = ({ event }: { event?: string }): boolean => sameMessage(event, latest.event);
    const transcript = await orNothing(readTranscript(link, sessionOf(latest), () => true));
    // Between two turns a Session is at rest for a moment, with our last event still in its queue.
    const isAboutTo = Date.now() - latest.startedAt < timings.stuckSessionMs && !transcript?.entries.some(isLast);
    return transcript !== undefined && (transcript.busy || isAboutTo);
  }

  private isEventOf(row: TurnRow, event: string | undefined): boolean {
    return sameMessage(event, eventIdOf(row));
  }

  /**
   * A cut call can leave a Session busy with nobody working, and then the message in it is not
   * answered. So it counts only once the Session is at rest or has replied, and a Session that stays
   * busy is waited for only while its typing shows that the turn is merely long.
   */
  private async shows(
    link: TalonLink,
    session: Omit<SessionUsed, "continuity">,
    row: TurnRow,
    giveUpAt: number,
  ): Promise<boolean> {
    const { stopping, timings } = this.context;
    const olderThanRow = (row.createdAt - CLOCK_SLACK_MS) * 1000;
    for (;;) {
      // Asked first, since the turn may end while its transcript is on the way.
      const wasTyping = this.isTyping(row.chat);
      const transcript = await orNothing(
        readTranscript(
          link,
          session,
          (entry) => this.isEventOf(row, entry.event) || (!!entry.reply && entry.createdAt < olderThanRow),
        ),
      );
      if (!transcript) return false;
      const index = transcript.entries.findIndex((entry) => this.isEventOf(row, entry.event));
      if (!transcript.busy) return index >= 0;
      if (index >= 0 && transcript.entries.slice(index).some((entry) => entry.reply?.finished)) return true;
      if (Date.now() >= giveUpAt && !wasTyping && !this.isTyping(row.chat)) return false;
      await sleep(timings.retryBaseMs, stopping);
      stopping.throwIfAborted();
    }
  }
}
