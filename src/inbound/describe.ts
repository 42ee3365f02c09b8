/** Writes a turn's text. In a Session the model sees nothing else, so whatever it must know is said here. */
import type { AccountContext } from "../accounts/context.js";
import type { ObjectRefJson } from "../gen/talon/data/data_pb.js";
import { safeFileName } from "../media/names.js";
import type { GroupChange, Incoming, Message } from "../provider/changes.js";
import { findBubble } from "../store/bubbles.js";
import { limits } from "../support/limits.js";
import { oneLine, shorten } from "../support/text.js";
import { describeDuration, MINUTE } from "../support/time.js";
import type { TalonLink } from "../talon/link.js";
import type { Attacher } from "./attach.js";
import { findReceived, type InboxRow, type Turn, textOf } from "./inbox.js";

const LATE_MS = 15 * MINUTE;
const LONGEST_QUOTE = 500;
const LONGEST_EARLIER_LINE = 2000;

interface Quote {
  text: string;
  fromAgent: boolean;
}

export class Describer {
  private attacher: Promise<Attacher> | undefined;

  constructor(private readonly context: AccountContext) {}

  /** `earlier` are the lines that started no turn and ride along with this one. */
  async describe(
    link: TalonLink,
    rows: InboxRow[],
    earlier: InboxRow[],
  ): Promise<Pick<Turn, "text" | "attachments" | "senderName">> {
    const attachments: ObjectRefJson[] = [];
    const lines: string[] = [];
    for (const row of rows) {
      const notes = await this.attachAll(link, row, attachments);
      lines.push(await this.line(row, notes));
    }
    const said = lines.filter(Boolean).join("\n");
    const senderName = await this.nameOf(rows[0]?.body.change.sender ?? "");
    if (earlier.length === 0 || !said) return { text: said, attachments, senderName };

    const before = await Promise.all(earlier.map((row) => this.line(row, namesOnly(row.body.change))));
    const text = [
      "[Earlier in this chat]",
      ...before.map((line) => shorten(line, LONGEST_EARLIER_LINE)),
      "[Now]",
      said,
    ].join("\n");
    return { text, attachments, senderName };
  }

  /** What a reply or a tapback points at: from the journal, or else from the provider. */
  async quoted(guid: string, chatId: string): Promise<Quote | undefined> {
    const { sql, binding, connection } = this.context;
    const bubble = await findBubble(sql, binding.id, guid);
    if (bubble) return { text: bubble.text, fromAgent: true };
    const received = await findReceived(sql, binding.id, guid);
    if (received) return { text: textOf(received) ?? "", fromAgent: false };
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
      // The media libraries are heavy, and many accounts never see a file.
      this.attacher ??= import("./attach.js").then(({ Attacher }) => new Attacher(this.context));
      const attached = await (await this.attacher).attach(link, row, attachment);
      if (attached) notes.push(attached.note);
      if (attached?.object) objects.push(attached.object);
    }
    return notes;
  }

  private async line(row: InboxRow, fileNotes: string[]): Promise<string> {
    const { change } = row.body;
    const words = change.kind === "message" ? await this.words(change, fileNotes) : await this.note(row);
    if (change.chat.type === "dm" || !words) return words;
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

function namesOnly(change: Incoming): string[] {
  return change.kind === "message" ? change.attachments.map(({ name }) => `[File: ${safeFileName(name)}]`) : [];
}

function inQuotes(text: string): string {
  return `"${shorten(oneLine(text), LONGEST_QUOTE)}"`;
}

function pointAt(quote: Quote | undefined): string {
  const whose = quote?.fromAgent ? "your message" : "an earlier message";
  return quote?.text ? `${whose}: ${inQuotes(quote.text)}` : whose;
}
