/** Writes a turn's text. In a Session the model sees nothing else, so whatever it must know is said here. */
import type { Account, Ledger, ProviderSide } from "../accounts/context.js";
import { findReceived, type Received } from "../conversations/inbox.js";
import { localTime, timeZoneOf } from "../conversations/local-time.js";
import { entryIn, wordsOf } from "../conversations/record.js";
import type { ObjectRefJson } from "../gen/talon/data/data_pb.js";
import { safeFileName } from "../media/names.js";
import type { GroupChange, Message } from "../provider/changes.js";
import { findEntry } from "../store/entries.js";
import { limits } from "../support/limits.js";
import { oneLine, shorten } from "../support/text.js";
import { describeDuration, MINUTE, SECOND } from "../support/time.js";
import type { TalonLink } from "../talon/link.js";
import { note, quoted, typed } from "../text/notes.js";
import type { Attacher } from "./attach.js";
import type { InboxRow, Turn } from "./turn.js";

const LATE_MS = 15 * MINUTE;
const ON_TIME_MS = 30 * SECOND;
const LONGEST_QUOTE = 500;
const LONGEST_EARLIER_LINE = 2000;

interface Quote {
  text: string;
  fromAgent: boolean;
}

export class Describer {
  constructor(
    private readonly context: Account & Ledger & ProviderSide,
    private readonly attacher: Attacher,
  ) {}

  /** `riding` are the lines that started no turn and go along with this one. All are given in the order that they came. */
  async describe(
    link: TalonLink,
    rows: [InboxRow, ...InboxRow[]],
    riding: InboxRow[],
  ): Promise<Pick<Turn, "text" | "attachments" | "senderName">> {
    const attachments: ObjectRefJson[] = [];
    const [earlier, now]: [string[], string[]] = [[], []];
    let saysAnything = false;
    for (const row of [...rows, ...riding].sort((a, b) => a.id - b.id)) {
      const isOwn = rows.includes(row);
      const line = await this.line(
        row,
        isOwn ? await this.attachAll(link, row, attachments) : namesOnly(row.body.change),
      );
      saysAnything ||= isOwn && line !== "";
      if (line) (row.id < rows[0].id ? earlier : now).push(isOwn ? line : shorten(line, LONGEST_EARLIER_LINE));
    }
    const lines = earlier.length > 0 ? ["[Earlier in this chat]", ...earlier, "[Now]", ...now] : now;
    return {
      text: saysAnything ? lines.join("\n") : "",
      attachments,
      senderName: await this.nameOf(rows[0].body.change.sender),
    };
  }

  /** What a reply or a tapback points at, if it is in the same chat: from the record, or else from the provider. */
  async quoted(guid: string, chatId: string): Promise<Quote | undefined> {
    const { sql, binding, connection } = this.context;
    const entry = await entryIn(sql, { binding: binding.id, chat: chatId }, guid);
    if (entry) return { text: wordsOf(entry), fromAgent: entry.author !== "person" };
    // We know it, and it is in another chat or was not let in.
    if ((await findEntry(sql, binding.id, guid)) || (await findReceived(sql, binding.id, guid))) return undefined;
    const found = await connection.lookUp?.({ guid, chatId }).catch(() => undefined);
    return found && found.at >= binding.historyFrom ? { text: found.text, fromAgent: found.fromMe } : undefined;
  }

  private async attachAll(link: TalonLink, row: InboxRow, objects: ObjectRefJson[]): Promise<string[]> {
    const { change } = row.body;
    const notes: string[] = [];
    for (const [index, attachment] of (change.kind === "message" ? change.attachments : []).entries()) {
      if (index >= limits.attachmentsPerMessage) {
        notes.push(`[File: ${safeFileName(attachment.name)}, not available because the message has too many]`);
        continue;
      }
      const attached = await this.attacher.attach(link, row, attachment);
      if (attached) notes.push(attached.note);
      if (attached?.object) objects.push(attached.object);
    }
    return notes;
  }

  private async line(row: InboxRow, fileNotes: string[]): Promise<string> {
    const { change } = row.body;
    const words = change.kind === "message" ? await this.words(change, fileNotes) : await this.note(row);
    if (change.chat.type === "dm" || change.kind === "prompt" || !words) return words;
    // Further lines are indented, so that nobody can write a line in another's name.
    return `${await this.speaker(change.sender)}: ${words.replace(/\r\n|[\n\r\v\f\u0085\u2028\u2029]/g, "\n  ")}`;
  }

  private async words({ text, replyTo, chat }: Message, fileNotes: string[]): Promise<string> {
    const own = [text, ...fileNotes].filter(Boolean);
    if (own.length > 0 && replyTo) own.unshift(`[In reply to ${pointAt(await this.quoted(replyTo, chat.id))}]`);
    return own.join("\n");
  }

  private async note({ body: { change, before = "" } }: InboxRow): Promise<string> {
    switch (change.kind) {
      case "edit":
        return this.context.settings.edits === "events"
          ? change.text
          : `[Edited their message ${inQuotes(before)} to say:]\n${change.text}`;
      case "unsend":
        return `[Unsent their message ${inQuotes(before)}]`;
      case "reaction": {
        const target = pointAt(await this.quoted(change.target, change.chat.id));
        const reaction = shorten(oneLine(change.reaction), 40);
        return change.removed
          ? `[Took back a ${reaction} tapback on ${target}]`
          : `[Reacted with ${reaction} to ${target}]`;
      }
      case "vote": {
        const poll = (await this.quoted(change.target, change.chat.id))?.text.split("\n")[0] ?? "";
        const choice = ` ${change.text ? quoted(change.text) : "an option that was added"} in your poll ${quoted(poll)}`;
        return change.removed ? note("Took back", ` their vote for${choice}`) : note("Voted for", choice);
      }
      case "prompt": {
        const source = change.by === "agent" ? "a reminder that you set" : "the operator";
        const late =
          Date.now() - change.at > ON_TIME_MS
            ? ` It is late: it was due on ${localTime(change.at, timeZoneOf(this.context.settings, change.sender))}.`
            : "";
        return `${note("Prompt", ` from ${source}. The chat has not seen it, and gets your answer.${late}`)}\n${typed(change.text)}`;
      }
      case "group":
        return `[${await this.groupNote(change)}]`;
      default:
        return "";
    }
  }

  private async groupNote({ change, subject }: GroupChange): Promise<string> {
    if (change === "renamed") return `Renamed the group to ${inQuotes(subject ?? "")}`;
    if (change === "left") return "Left the group";
    if (change === "icon") return "Changed the group's photo";
    return `${change === "added" ? "Added" : "Removed"} ${subject ? await this.speaker(subject) : "someone"}`;
  }

  private async speaker(address: string): Promise<string> {
    const name = await this.nameOf(address);
    return name ? `${name} (${oneLine(address)})` : oneLine(address) || "Someone";
  }

  private async nameOf(address: string): Promise<string | undefined> {
    const name = address && (await this.context.connection.contactName?.(address).catch(() => undefined));
    return name ? shorten(oneLine(name), 80) : undefined;
  }
}

/** Added when the call is made, not when the turn is fixed: an outage can come between the two. */
export function withAge(text: string, sentAt: number): string {
  const age = Date.now() - sentAt;
  return age > LATE_MS ? `[Sent ${describeDuration(age)} ago]\n${text}` : text;
}

function namesOnly(change: Received["change"]): string[] {
  return change.kind === "message" ? change.attachments.map(({ name }) => `[File: ${safeFileName(name)}]`) : [];
}

function inQuotes(text: string): string {
  return `"${shorten(oneLine(text), LONGEST_QUOTE)}"`;
}

function pointAt(quote: Quote | undefined): string {
  const whose = quote?.fromAgent ? "your message" : "an earlier message";
  return quote?.text ? `${whose}: ${inQuotes(quote.text)}` : whose;
}
