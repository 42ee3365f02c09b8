import { openAsBlob } from "node:fs";
import { parse } from "node:path";
import {
  type Bubble,
  type DoubtfulSend,
  type Finding,
  normaliseAddress,
  parseAddress,
  problemOf,
  type SendResult,
} from "../../src/provider/index.js";
import { type Client, type MessageQuery, NoAnswerError, type Request } from "./client.js";
import { HELPER_GONE, inDoubt, judgeRefusal, MARKED_FAILED } from "./errors.js";
import type { Server } from "./server.js";
import type { Envelope, WireMessage } from "./wire.js";

/** The last row that is known to be older than a send. Whatever the send wrote comes after it. */
interface Mark {
  row: number;
  guid?: string;
}

const HISTORY_PAGE = 1000;

/** `tempGuid` is no idempotency key, so a send of unknown outcome can only be looked for among the rows. */
export class Outgoing {
  private mark: Mark | undefined;
  private finding: Promise<void> | undefined;
  /** Set after a send that left a row which we may not have seen. */
  private markIsBehind = true;

  constructor(
    private readonly client: Client,
    private readonly server: Server,
  ) {}

  sawRow({ originalROWID: row, guid }: WireMessage): void {
    if (row > (this.mark?.row ?? 0)) this.mark = { row, guid };
  }

  forgetMark(): void {
    this.markIsBehind = true;
  }

  /** The mark need not be the log's end, only past our earlier sends, so it seldom costs a request. */
  async prepare(): Promise<{ outcome: "ready"; memo: string }> {
    while (this.markIsBehind || this.finding) {
      this.finding ??= this.findMark().finally(() => {
        this.finding = undefined;
      });
      await this.finding;
    }
    return { outcome: "ready", memo: JSON.stringify(this.mark ?? { row: 0 }) };
  }

  private async findMark(): Promise<void> {
    this.markIsBehind = false;
    this.mark = undefined;
    try {
      const last = await this.client.lastRow();
      if (last) this.sawRow(last);
    } catch (error) {
      this.markIsBehind = true;
      throw error;
    }
  }

  async send(bubble: Bubble): Promise<SendResult> {
    let result = await this.sendOnce(bubble);
    if (result === HELPER_GONE) {
      this.server.helperIsGone();
      result = await this.sendOnce(bubble);
    }
    if (result.outcome !== "sent" || !result.guid) this.forgetMark();
    return result;
  }

  private async sendOnce(bubble: Bubble): Promise<SendResult> {
    const opensChat = parseAddress(bubble.chatId) !== undefined;
    if (opensChat && bubble.file) {
      const problem = {
        reason: "chat_not_found",
        detail: "BlueBubbles cannot open a new chat with a file.",
        remedy: "Send a text first.",
      };
      return { outcome: "failed", retry: "never", problem };
    }
    const method = this.server.privateApi ? "private-api" : "apple-script";
    let answer: { status: number; data: Envelope<WireMessage | null> | undefined };
    try {
      const request = await this.requestFor(bubble, method, opensChat);
      answer = await this.client.request({ method: "POST", ...request, timeout: bubble.timeoutMs });
    } catch (error) {
      const certain = error instanceof NoAnswerError && error.neverConnected;
      return certain
        ? { outcome: "failed", retry: "outage", problem: error.problem }
        : inDoubt(problemOf(error).detail);
    }

    const row = answer.data?.data;
    if (answer.status !== 200) {
      const refusal = judgeRefusal(answer.status, String(answer.data?.error?.message ?? ""));
      const mayBeAnothers = refusal === MARKED_FAILED && method === "apple-script" && !/[A-Za-z0-9]/.test(bubble.text);
      return mayBeAnothers ? inDoubt("The failure may be another message's.") : refusal;
    }
    if (!row?.guid) return inDoubt("The answer named no message.");
    if (opensChat) {
      // The answer is the chat. Only with the message's own row can a late failure be noticed.
      const found = await this.settle({ ...bubble, startedAt: 0, earlierGuids: [] }).catch(() => undefined);
      return found?.outcome === "sent" || found?.outcome === "failed" ? found : { outcome: "sent" };
    }
    // AppleScript sends are matched to rows by their ASCII letters, so this may be another message's row.
    if (method === "apple-script" && !bubble.file && !sameText(row.text, bubble.text))
      return inDoubt("The answer named another message.");
    this.sawRow(row);
    return row.error ? MARKED_FAILED : { outcome: "sent", guid: row.guid, at: row.dateCreated ?? undefined };
  }

  private async requestFor(
    { key: tempGuid, chatId: chatGuid, text: message, file, replyTo }: Bubble,
    method: string,
    opensChat: boolean,
  ): Promise<Request> {
    if (opensChat)
      return { url: "/chat/new", data: { addresses: [chatGuid], message, method, service: "iMessage", tempGuid } };
    if (!file) {
      const selectedMessageGuid = this.server.threads ? replyTo : undefined;
      return { url: "/message/text", data: { chatGuid, message, method, tempGuid, selectedMessageGuid } };
    }
    const name = uniqueName(file.name, tempGuid);
    const form = new FormData();
    for (const [field, value] of Object.entries({ chatGuid, method, tempGuid, name })) form.append(field, value);
    form.append("attachment", await openAsBlob(file.path, { type: file.mediaType }), name);
    return { url: "/message/attachment", data: form };
  }

  async settle(send: DoubtfulSend): Promise<Finding> {
    if (!send.memo) return { outcome: "unsure" };
    try {
      return await this.search(send, JSON.parse(send.memo));
    } catch (error) {
      // Only the Mac itself can fail to say. An answer that is not its own comes from a tunnel without it.
      const { down, revoked, reason } = problemOf(error);
      if (down || revoked || reason === "unexpected_answer") throw error;
      return { outcome: "unsure" };
    } finally {
      this.forgetMark();
    }
  }

  private async search(send: DoubtfulSend, mark: Mark): Promise<Finding> {
    const where = { statement: "message.ROWID > :mark AND message.is_from_me = 1", args: { mark: mark.row } };
    // A look that overtook the send itself would find it absent.
    const candidates = await this.allPages({ where, afterEarlierRequests: true });
    const alike = candidates.filter(
      (row) => !send.earlierGuids.includes(row.guid) && (send.fileName || sameText(row.text, send.text)),
    );
    const detailed = alike.length > 0 ? await this.allPages({ where, with: ["chat", "attachment"] }) : [];
    const matches = detailed.filter((row) => !send.earlierGuids.includes(row.guid) && isThisSend(row, send));

    const sent = matches.find((row) => !row.error);
    if (sent) return { outcome: "sent", guid: sent.guid, at: sent.dateCreated ?? undefined };
    // With AppleScript the server tries again by itself, so a failed row is not the last word.
    if (matches.length > 0 && this.server.privateApi) return MARKED_FAILED;
    // A row that has no chat yet may be ours, and in a rebuilt database the mark means nothing.
    const unlinked = alike.some(({ guid }) => !detailed.some((row) => row.guid === guid));
    const rebuilt = mark.guid !== undefined && (await this.client.message(mark.guid))?.originalROWID !== mark.row;
    return { outcome: unlinked || rebuilt ? "unsure" : "absent" };
  }

  private async allPages(query: Omit<MessageQuery, "limit">): Promise<WireMessage[]> {
    const rows: WireMessage[] = [];
    for (let full = true; full; ) {
      const page = await this.client.messages({ ...query, offset: rows.length, limit: HISTORY_PAGE });
      rows.push(...page);
      full = page.length === HISTORY_PAGE;
    }
    return rows;
  }
}

/** The server finds an upload's row by its file name. */
function uniqueName(fileName: string, key: string): string {
  const { name, ext } = parse(fileName);
  return `${name}-${key.slice(0, 6)}${key.slice(key.lastIndexOf("-") + 1)}${ext}`;
}

function sameText(stored: string | null, sent: string): boolean {
  const plain = (text: string): string => text.normalize().replaceAll("\ufffc", "").replace(/\s+/g, " ").trim();
  return plain(stored ?? "") === plain(sent);
}

/** By recipient, not by chat: a DM's row can land in the same person's chat under another prefix. */
function isThisSend(row: WireMessage, { chatId, text, fileName, key }: DoubtfulSend): boolean {
  const recipient = (guid: string): string => normaliseAddress(guid.slice(guid.lastIndexOf(";") + 1));
  if (!row.chats?.some(({ guid }) => recipient(guid) === recipient(chatId))) return false;
  if (!fileName) return sameText(row.text, text);
  const stem = parse(uniqueName(fileName, key)).name.normalize();
  return row.attachments?.some(({ transferName }) => transferName?.normalize().startsWith(stem)) ?? false;
}
