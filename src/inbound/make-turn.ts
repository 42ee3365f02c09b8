import type { AccountContext } from "../accounts/context.js";
import { isSpent, payerOf, spendTurn, tellSpent } from "../conversations/allowance.js";
import { conversationOf, standingOf } from "../conversations/conversation.js";
import { findReceived, type Received, textOf } from "../conversations/inbox.js";
import { joinedTo } from "../conversations/joining.js";
import { changeMode, LONGEST_TURN_MS } from "../conversations/modes.js";
import { spokenAndTyped } from "../conversations/record.js";
import type { Chat } from "../provider/changes.js";
import { updateChat } from "../store/chats.js";
import type { ChatId } from "../store/ids.js";
import { ONE_MESSAGE } from "../store/journal.js";
import { getMessage, mergedInto, updateMessage } from "../store/messages.js";
import { contextIn, type Queue, queuedIn, trimContext } from "../store/queues.js";
import { saveMode } from "../store/rules.js";
import type { Next } from "../support/lanes.js";
import { limits } from "../support/limits.js";
import type { TalonLink } from "../talon/link.js";
import type { LoopBreaker } from "./breaker.js";
import type { Describer } from "./describe.js";
import { leadingRun } from "./merge.js";
import { missedMessages } from "./missed-messages.js";
import { firstPhase, next } from "./phase.js";
import type { Transcriber } from "./transcriber.js";
import { hasPicture, headOfTurn, type InboxRow, type Turn, type TurnRow } from "./turn.js";
import { wakeWordPattern } from "./wake-words.js";

/** Leaves a last pull the time to find a message that belongs to the turn but was not announced. */
const LAST_PULL_MS = 400;

export interface TurnParts {
  describer: Describer;
  transcriber: Transcriber;
  breaker: LoopBreaker;
  pullWithin(ms: number): void;
}

/** Makes the head of a chat's queue into a turn, and fixes it on disk. */
export class TurnMaker {
  private readonly wakeWords: Record<Chat["type"], RegExp | undefined>;

  constructor(
    private readonly context: AccountContext,
    private readonly parts: TurnParts,
  ) {
    const patternOf = ({ wakeWords }: { wakeWords: string[] }): RegExp | undefined =>
      wakeWords.length > 0 ? wakeWordPattern(wakeWords) : undefined;
    this.wakeWords = { dm: patternOf(context.settings.dms), group: patternOf(context.settings.groups) };
  }

  /** Gives the head with its turn, or what the lane should do instead. */
  async make(link: TalonLink, queued: [InboxRow, ...InboxRow[]]): Promise<{ head: TurnRow } | { next: Next }> {
    const { settings, sql, write } = this.context;
    const { breaker, describer, transcriber, pullWithin } = this.parts;
    const { rows, openUntil } = leadingRun(queued, settings.mergeWindowMs);
    const [head, ...followers] = rows;
    const waitMs = openUntil - Date.now();
    if (waitMs > 0) {
      if (waitMs > LAST_PULL_MS) pullWithin(waitMs - LAST_PULL_MS);
      return { next: { waitMs } };
    }
    if (await this.revisesWhatWasNeverSaid(head)) return this.setAside(rows, "skipped", "applied");
    const conversation = conversationOf(this.context, head);
    const payer = payerOf(this.context, head.body);
    const isOverLimit = payer && (await isSpent(sql, this.context, payer));
    if (!isOverLimit && (await transcriber.transcribeNext(rows))) return { next: "more" };
    if (!(await this.isForAgent(rows))) return this.setAside(rows, "context", "no_wake_word");
    if (isOverLimit) {
      for (const chat of await write((tx) => tellSpent(tx, conversation, payer))) this.context.wake("out", chat);
      return this.setAside(rows, "skipped", "turns_per_day");
    }
    if (breaker.trips(head)) return this.pause(head.chat);

    const unsaid = await this.unsaidBy(rows);
    const riding = unsaid.filter((row) => row.freshAt > Date.now() - settings.maxAgeMs).slice(-limits.earlierLines);
    const madeAt = Date.now();
    const joined = await joinedTo(this.context, conversation);
    const { missed, recaps } = await missedMessages(sql, conversation, {
      ...link.registration,
      talonChat: joined?.chat.id ?? head.chat,
    });
    const content = await describer.describe(link, rows, { riding, missed });
    if (!content.text) return this.setAside(rows, "skipped", "empty");

    const ready = firstPhase(head.body.usedIds);
    // The call is marked in the same write, unless it may have to wait for the Session.
    const phase = hasPicture(content)
      ? ready
      : next(ready, { type: "call", registeredAt: link.registration.registeredAt });
    const turn: Turn = { ...content, accountId: settings.id, joinedTo: joined, recaps, madeAt, phase };
    const fixed = await write(async (tx) => {
      for (const row of [...followers, ...unsaid]) {
        const included = followers.includes(row) || riding.includes(row);
        await updateMessage(
          tx,
          row,
          included ? { state: "merged", reason: "merged", parent: head.id } : { state: "skipped" },
        );
      }
      if (content.senderName && head.body.change.chat.type === "dm")
        await updateChat(tx, conversation.binding.id, head.chat, { name: content.senderName });
      if (payer) await spendTurn(tx, this.context, payer);
      // The owner asked, so this answer goes even while they have the chat.
      if (head.body.byOwner && (await standingOf(tx, conversation)) === "human")
        await changeMode(tx, conversation, { partingUntil: Date.now() + LONGEST_TURN_MS });
      return updateMessage(tx, head, { reason: phase.name, progress: turn });
    }, ONE_MESSAGE);
    breaker.forwarding(head);
    return { head: { ...fixed, progress: turn } };
  }

  /** Whether a message of this turn has been edited or unsent since it was fixed, or it now needs a recap. */
  async isOutdated({ registration }: TalonLink, head: TurnRow): Promise<boolean> {
    if (this.context.settings.briefing && head.progress.madeAt < registration.registeredAt) return true;
    const members: InboxRow[] = await mergedInto(this.context.sql, head.id);
    return [head, ...members].some(({ body }) => body.revised);
  }

  /** Takes apart a turn that Talon does not have, so that it is made again of what its messages now say. */
  async undo(head: TurnRow): Promise<Next> {
    const usedIds = head.progress.phase.generation + 1;
    await this.context.write(async (tx) => {
      // An edit or an unsend may have come since the head was read, and that counts as no update.
      const { body } = (await getMessage<Received, Turn>(tx, head.id)) ?? head;
      for (const row of [{ ...head, body }, ...(await mergedInto<Received, Turn>(tx, head.id))]) {
        const { change } = row.body;
        const wasContext = row.journey.some(
          ({ outcome }) => outcome === "no_wake_word" || outcome === "starts_no_turn",
        );
        const isUnsent = change.kind === "message" && !change.text && !change.card && change.attachments.length === 0;
        await updateMessage(tx, row, {
          ...(isUnsent
            ? { state: "skipped", reason: "unsent" }
            : { state: wasContext ? "context" : "queued", reason: "revised" }),
          body: { ...row.body, revised: undefined, ...(row.id === head.id && { usedIds }) },
          progress: null,
          parent: null,
        });
      }
    });
    return "more";
  }

  async setAside(rows: InboxRow[], state: "context" | "skipped", reason: string): Promise<{ next: Next }> {
    const { monitor, settings, write } = this.context;
    await write(async (tx) => {
      for (const row of rows) await updateMessage(tx, row, { state, reason });
      if (state === "context" && rows[0]) await trimContext(tx, this.queueOf(rows[0].chat), limits.earlierLines);
    });
    monitor.count(settings.id, "in", state, rows.length);
    return { next: "more" };
  }

  private queueOf(chat: ChatId): Queue {
    return { binding: this.context.binding.id, direction: "in", chat };
  }

  /** What started no turn, up to the next message that will start one. */
  private async unsaidBy(rows: [InboxRow, ...InboxRow[]]): Promise<InboxRow[]> {
    const { sql } = this.context;
    const queue = this.queueOf(rows[0].chat);
    const unsaid: InboxRow[] = await contextIn(sql, queue);
    const following = unsaid.length > 0 ? (await queuedIn(sql, queue, rows.length + 1))[rows.length] : undefined;
    return unsaid.filter(({ id }) => !following || id < following.id);
  }

  /** The agent needs no note of a change to a text that it never got, or got only after the change. */
  private async revisesWhatWasNeverSaid({ body: { change }, createdAt }: InboxRow): Promise<boolean> {
    if (change.kind !== "edit" && change.kind !== "unsend") return false;
    const { binding, sql } = this.context;
    const turn = await headOfTurn(sql, await findReceived(sql, binding.id, change.target));
    return turn?.state !== "forwarded" || (turn.progress?.madeAt ?? 0) > createdAt;
  }

  private async isForAgent(rows: InboxRow[]): Promise<boolean> {
    for (const row of rows) {
      const { change, byOwner, before = "" } = row.body;
      const wakeWords = this.wakeWords[change.chat.type];
      if (!wakeWords || byOwner || change.kind === "reaction" || change.kind === "prompt") return true;
      const words = change.kind === "message" ? spokenAndTyped(change) : textOf(row.body);
      if (row.body.mentionsUs || wakeWords.test(`${before}\n${words}`.normalize())) return true;
      if (change.kind !== "message" || !change.replyTo) continue;
      if ((await this.parts.describer.quote(change.replyTo, row.chat))?.fromAgent) return true;
    }
    return false;
  }

  private async pause(chat: ChatId): Promise<{ next: Next }> {
    const { binding, monitor, settings, write } = this.context;
    await write((tx) => saveMode(tx, binding.id, chat, { paused: "loop" }));
    monitor.alert({
      kind: "chat_paused",
      subject: settings.id,
      reason: "loop",
      detail: "A chat goes back and forth like two machines, and is paused. Its messages are kept.",
      remedy: "Find it with `talon-imessage chats list`, then `talon-imessage chats resume`.",
    });
    return { next: "idle" };
  }
}
