import { randomUUID } from "node:crypto";
import type { Directory } from "../accounts/directory.js";
import { whyNot } from "../conversations/actions.js";
import type { ChatDetails, Conversation } from "../conversations/conversation.js";
import { localTime, timeZoneOf } from "../conversations/local-time.js";
import { enqueue, type Outgoing } from "../conversations/outbox.js";
import type { Monitor } from "../monitor/monitor.js";
import { PACED, QUIET_HOURS, RATE_LIMITED } from "../outbound/status.js";
import { abilityFor } from "../provider/imessage.js";
import type { Ability, Action } from "../provider/sending.js";
import { type Entry, entryOf, getEntry } from "../store/entries.js";
import type { ChatId, MessageId } from "../store/ids.js";
import { getMessage, type Stored } from "../store/messages.js";
import { DRAFT } from "../store/queues.js";
import { findEntries } from "../store/search.js";
import { UserError } from "../support/errors.js";
import { sleep, type Timings } from "../support/time.js";
import type { CallingSession } from "../talon/caller.js";

export interface ToolServices {
  directory: Directory;
  monitor: Monitor;
  timings: Timings;
  spoolDir: string;
}

/** Whose call it is. All of it comes from Talon's signature and our own records, and none from the model. */
export interface Caller extends Conversation {
  session: CallingSession;
  /** Every id under which this conversation is recorded. */
  chats: ChatId[];
  route: ChatDetails | undefined;
}

const LOOK_EVERY_MS = 50;
const LATEST_AMONG = 200;
/** Waits whose end is no matter of seconds. */
const LONG_WAITS = new Set<unknown>(["paused", DRAFT, QUIET_HOURS, RATE_LIMITED]);

export function referenceTo({ id }: Pick<Entry, "id">): string {
  return `m${id}`;
}

/** One call of a tool. Whatever it looks up or sends is kept to the conversation that it was called from. */
export class Call {
  constructor(
    readonly from: Caller,
    readonly services: ToolServices,
  ) {}

  get store(): Directory["store"] {
    return this.services.directory.store;
  }

  get timeZone(): string {
    return timeZoneOf(this.from.settings, this.from.subject);
  }

  when(at: number): string {
    return `${localTime(at, this.timeZone)} (${this.timeZone})`;
  }

  require(ability: Ability): void {
    const why = whyNot(this.from.route?.can, ability);
    if (why) throw new UserError(`Nothing was sent. ${why}`);
  }

  /** Another chat's entry is answered like one that does not exist. */
  async entry(reference: string): Promise<Entry> {
    const id = Number(/^m?(\d{1,15})$/i.exec(reference.trim())?.[1] ?? 0);
    const entry = await getEntry(this.store.journal.sql, this.from.binding.id, id);
    if (entry && this.from.chats.includes(entry.chat)) return entry;
    throw new UserError("There is no such message in this chat. `history` gives references such as m12.");
  }

  /** A bubble that is on the person's screen: the one that is named, or else the latest by that author. */
  async bubble(reference: string | undefined, author: Entry["author"]): Promise<Entry & { guid: string }> {
    const { binding, chats } = this.from;
    const isShown = (entry: Entry): entry is Entry & { guid: string } =>
      Boolean(entry.guid) &&
      (entry.kind === "text" || entry.kind === "poll") &&
      entry.state !== "unsent" &&
      entry.state !== "failed";
    const recent = reference
      ? [await this.entry(reference)]
      : await findEntries(this.store.journal, { binding: binding.id, chats, limit: LATEST_AMONG });
    const found = recent.filter((entry) => reference || entry.author === author).find(isShown);
    if (found) return found;
    throw new UserError(
      reference
        ? "That message is not on the screen, so nothing can be done to it."
        : "There is no such message in this chat yet.",
    );
  }

  act(action: Action, chat = this.from.chat): Promise<string> {
    this.require(abilityFor(action));
    return this.send({ action }, { ...this.from, chat });
  }

  /** Queues it behind the chat's replies, and says how it has fared a few seconds later. */
  async send(outgoing: Omit<Outgoing, "key">, to: Conversation = this.from): Promise<string> {
    const { journal, signals } = this.store;
    const key = `tool-${randomUUID()}`;
    const id = (await journal.write((tx) => enqueue(tx, to, "agent", { ...outgoing, key }))) as MessageId;
    signals.publish({ kind: "queued", binding: to.binding.id, direction: "out", chat: to.chat });
    const { state, reason, detail, dueAt } = await this.outcomeOf(id);
    if (state === "queued")
      return `It is queued and will go when it can, so do not repeat it. ${detail ?? ""}${dueAt && reason === PACED ? ` It should go by ${this.when(dueAt)}.` : ""}`.trim();
    if (reason === "unknown_outcome") return "It may or may not have gone. Do not repeat it.";
    if (state === "dead" || state === "withheld" || state === "skipped")
      throw new UserError(`It was not sent (${reason}). ${detail ?? ""}`);
    const entry = to === this.from && !outgoing.action && (await entryOf(journal.sql, id));
    return `${entry ? `Sent, as ${referenceTo(entry)}.` : "Done."} If that says it all, answer exactly [SILENT].`;
  }

  private async outcomeOf(id: MessageId): Promise<Stored> {
    for (const giveUpAt = Date.now() + this.services.timings.toolWaitMs; ; await sleep(LOOK_EVERY_MS)) {
      const row = (await getMessage(this.store.journal.sql, id)) as Stored;
      if (row.state !== "queued" || LONG_WAITS.has(row.reason) || Date.now() > giveUpAt) return row;
    }
  }
}
