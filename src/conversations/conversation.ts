/** Which conversation is meant, and how it stands. */
import type { Account } from "../accounts/context.js";
import { parseAddress } from "../provider/address.js";
import type { Chat } from "../provider/changes.js";
import { subjectOfChat, withoutService } from "../provider/imessage.js";
import type { Can } from "../provider/sending.js";
import {
  chatsWith,
  getChat,
  noteChat,
  type Rules,
  rulesFor,
  type StoredChat,
  type StoredMode,
} from "../store/chats.js";
import type { BindingId, ChatId, Subject } from "../store/ids.js";
import type { Sql } from "../store/sql.js";
import type { Standing } from "./gate.js";

/** A chat of an account, and the person or group that it is with. */
export interface Conversation extends Account {
  chat: ChatId;
  subject: Subject;
}

/** What the provider last said of a chat. */
export interface Route {
  chat: Chat;
  can?: Can;
}

/** Who must be allowed for a message to get in: the sender of a DM, or a group as a whole. */
export function subjectOf({ chat, sender }: { chat: Chat; sender: string }): Subject {
  return chat.type === "group" ? withoutService(chat.guid) : sender;
}

export function conversationOf(
  { binding, settings }: Account,
  { chat, subject }: Pick<Conversation, "chat" | "subject">,
): Conversation {
  return { binding, settings, chat, subject };
}

/** By a chat's id, or by an address in any spelling. An address means the DM in which that person last wrote. */
export async function conversationWith(
  sql: Sql,
  account: Account,
  typed: string,
): Promise<Conversation & { known?: StoredChat }> {
  const address = parseAddress(typed, account.settings.region);
  const known = address
    ? (await chatsWith(sql, account.binding.id, address))[0]
    : await getChat(sql, account.binding.id, typed);
  const chat = known?.id ?? address ?? typed;
  return { ...conversationOf(account, { chat, subject: known?.subject ?? subjectOfChat(chat) }), known };
}

/** Every id under which something may be kept for what was typed. For an address, that is all of the person's DMs. */
export async function chatsNamed(sql: Sql, account: Account, typed: string): Promise<ChatId[]> {
  const { chat, subject } = await conversationWith(sql, account, typed);
  const ids = (await chatsWith(sql, account.binding.id, subject)).map(({ id }) => id);
  const address = parseAddress(typed, account.settings.region);
  const others = address ? [address, ...ids] : ids.filter((id) => withoutService(id) === withoutService(chat));
  return [...new Set([chat, ...others])];
}

/** `queuedAt` is given for something that the agent has queued. */
export async function standingOf(
  sql: Sql,
  { binding, chat, subject }: Conversation,
  queuedAt?: number,
): Promise<Standing> {
  return standingFrom(await rulesFor(sql, { binding: binding.id, chat, subject }), queuedAt);
}

export function standingFrom(rules: StoredMode & Partial<Rules>, queuedAt = Number.POSITIVE_INFINITY): Standing {
  const { decision, mode, paused, takeover, takeoverUntil, partingUntil } = rules;
  if (decision === "blocked") return "blocked";
  const isTaken =
    takeover && (takeoverUntil ?? Number.POSITIVE_INFINITY) > Date.now() && queuedAt > (partingUntil ?? 0);
  return paused ? "paused" : isTaken ? "human" : (mode ?? "agent");
}

export async function rememberChat(
  tx: Sql,
  binding: BindingId,
  { chat, sender }: { chat: Chat; sender: string },
  can?: Can,
): Promise<void> {
  const { id, type, name = null } = chat;
  const [peer, route] = [type === "dm" ? sender : null, JSON.stringify({ chat, can } satisfies Route)];
  await noteChat(tx, {
    binding,
    id,
    type,
    name,
    peer,
    subject: subjectOf({ chat, sender }),
    route,
    activeAt: Date.now(),
  });
}

export function routeOf(chat: StoredChat | undefined): Route | undefined {
  return chat?.route ? JSON.parse(chat.route) : undefined;
}
