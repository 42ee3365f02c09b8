import { randomUUID } from "node:crypto";
import { extname } from "node:path";
import type { Account } from "../accounts/context.js";
import { type Conversation, standingOf } from "../conversations/conversation.js";
import { causeOf, gate } from "../conversations/gate.js";
import { findReceived, prompt } from "../conversations/inbox.js";
import { quietUntil } from "../conversations/local-time.js";
import { conversationNamed } from "../conversations/naming.js";
import { enqueue, outboxScope, type ReplyFile } from "../conversations/outbox.js";
import { contentOf, type Scheduled, schedule } from "../conversations/schedules.js";
import { storeForSending } from "../conversations/stored-files.js";
import type { SendRequest } from "../gen/talon_imessage/admin/v1/admin_pb.js";
import { kindOf } from "../media/file-kind.js";
import { safeFileName } from "../media/names.js";
import { discard, spool, TOO_LARGE } from "../media/spool.js";
import { contentFault } from "../outbound/accept.js";
import { QUIET_HOURS } from "../outbound/status.js";
import { parseAddress } from "../provider/address.js";
import { peerOf } from "../provider/imessage.js";
import { findMessage } from "../store/messages.js";
import { globalLock } from "../store/meta.js";
import { findSchedule, type StoredSchedule } from "../store/schedules.js";
import type { Sql } from "../store/sql.js";
import { refusal, UserError } from "../support/errors.js";
import { limits } from "../support/limits.js";
import { MINUTE } from "../support/time.js";
import { keyPrefixOf } from "./access.js";
import { type Described, describeMessage } from "./messages.js";
import { accountNamed, type Methods, wakeChats } from "./requests.js";
import type { AdminServices } from "./services.js";

/** A program that means "now" may have a slow clock. */
const SLACK_MS = MINUTE;

function check({ to, text, prompt: note, file, key }: SendRequest): void {
  if (note && (text || file.length > 0)) throw new UserError("A prompt takes the place of a text and a file.");
  if (file.length > limits.fileBytes) throw new UserError(`The file is refused: ${TOO_LARGE}.`, { kind: "too_large" });
  if (key.length > limits.idLength || /\p{Cc}/u.test(key))
    throw new UserError(`A key has up to ${limits.idLength} printable characters.`);
  const fault = contentFault({ text: text || note, attachments: [], externalConversationId: to });
  if (fault && !(fault.reason === "nothing_to_send" && file.length > 0)) throw refusal(fault);
}

async function recipient(sql: Sql, account: Account, to: string): Promise<Conversation> {
  const conversation = await conversationNamed(sql, account, to);
  const isChatId = /[;:|]/.test(to) && !/^(tel|mailto):/i.test(to) && !peerOf(to);
  if (conversation.known || isChatId || parseAddress(peerOf(to) || to, account.settings.region)) return conversation;
  throw new UserError(
    "The recipient must be a complete number with + and its country code, an e-mail address, or a chat's id.",
  );
}

/** What a key was first used for. */
async function madeWith(
  sql: Sql,
  { binding }: Account,
  key: string,
): Promise<{ id: number } | StoredSchedule | undefined> {
  return (
    (await findMessage(sql, outboxScope(binding), key)) ??
    (await findReceived(sql, binding.id, key)) ??
    findSchedule(sql, binding.id, key)
  );
}

async function queue(
  tx: Sql,
  to: Conversation,
  { key, sendAt, now, ...content }: Scheduled & Pick<SendRequest, "key" | "sendAt" | "now">,
): Promise<void> {
  const at = sendAt > Date.now() ? sendAt : content.prompt && !now && quietUntil(to.settings, to.subject);
  if (at) await schedule(tx, to, { origin: "operator", key, when: { at }, ...content });
  else if (content.prompt) await prompt(tx, to, "operator", { key, note: content.prompt });
  // Whoever has taken a chat over is answering it.
  else await enqueue(tx, to, "operator", { key, ...content, unasked: !now && (await standingOf(tx, to)) !== "human" });
}

export function sendMethods({ directory, spoolDir, caller }: AdminServices): Methods<"send"> {
  const { journal, signals } = directory.store;
  const { sql } = journal;

  async function stored({ file: bytes, fileName, sendAt }: SendRequest): Promise<ReplyFile> {
    const file = await spool(spoolDir, [bytes]);
    try {
      const { mediaType, extension } = await kindOf(file.path);
      const name = safeFileName(fileName, extname(fileName) ? undefined : extension);
      return await storeForSending(journal, { ...file, name, mediaType }, Math.max(Math.round(sendAt), Date.now()));
    } finally {
      await discard(file);
    }
  }

  async function describe(account: Account, key: string, { sendAt }: SendRequest): Promise<Described | undefined> {
    const made = await madeWith(sql, account, key);
    if (!made || !("timeZone" in made)) return made && describeMessage(sql, made.id);
    const { id, chat, dueAt, createdAt } = made;
    const { text, prompt: note } = contentOf(made);
    const isHeld = note && account.settings.quietHours && dueAt !== Math.round(sendAt);
    const fate = dueAt
      ? { state: "scheduled", dueAt, reason: isHeld ? QUIET_HOURS : "" }
      : { state: "skipped", reason: "cancelled" };
    return {
      ...fate,
      scheduleId: String(id),
      accountId: account.settings.id,
      key,
      chat,
      text: note || text,
      createdAt,
    };
  }

  return {
    async send(request) {
      const account = accountNamed(directory, request.accountId);
      check(request);
      const key = keyPrefixOf(caller) + (request.key ? `${account.settings.id}:${request.key}` : randomUUID());
      const earlier = request.key && (await describe(account, key, request));
      if (earlier) return earlier;

      const { sendAt, text, prompt: note } = request;
      if (sendAt !== 0 && !(sendAt > Date.now() - SLACK_MS))
        throw new UserError("That time is in the past. In the API, send_at counts milliseconds since 1970.");
      const to = await recipient(sql, account, request.to);
      const standing = await standingOf(sql, to);
      if (gate(standing, "operator") === "refuse" || (note && gate(standing, "agent") === "withhold"))
        throw refusal(causeOf(standing), "wrong_state");
      const files = request.file.length > 0 ? [await stored(request)] : [];
      await journal.write(async (tx) => {
        if (request.key) await globalLock(tx);
        if (!(await madeWith(tx, account, key)))
          await queue(tx, to, { key, sendAt, now: request.now, ...(note ? { prompt: note } : { text, files }) });
      });
      wakeChats(signals, [{ binding: account.binding.id, chat: to.chat }]);
      signals.publish({ kind: "scheduled", binding: account.binding.id });
      return (await describe(account, key, request)) ?? {};
    },
  };
}
