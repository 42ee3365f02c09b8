/** Which conversation is meant, and how it stands. */

import type { Account } from "../accounts/context.js";
import type { AccountSettings } from "../config/account.js";
import { parseAddress } from "../provider/address.js";
import type { Chat } from "../provider/changes.js";
import { peerOf, subjectOfChat, withoutService } from "../provider/imessage.js";
import type { Can } from "../provider/sending.js";
import { chatsWith, getChat, noteChat, noteChatAgain, type StoredChat } from "../store/chats.js";
import type { BindingId, ChatId, Subject } from "../store/ids.js";
import { copyMode, type Rules, rulesFor } from "../store/rules.js";
import type { Sql } from "../store/sql.js";
import type { Standing } from "./gate.js";

/** A chat of an account, and the person or group that it is with. */
export interface Conversation extends Account {
  chat: ChatId;
  subject: Subject;
}

/** What the provider last said of a chat. */
export interface ChatDetails {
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
  const subject = known?.subject ?? parseAddress(peerOf(chat), account.settings.region) ?? subjectOfChat(chat);
  return { ...conversationOf(account, { chat, subject }), known };
}

interface Moment {
  /** For something of the agent's: when it was queued. */
  queuedAt?: number;
  /** For a person's text: when it was written. */
  writtenAt?: number;
}

export function rulesOf(sql: Sql, { binding, chat, subject }: Conversation): Promise<Rules> {
  return rulesFor(sql, { binding: binding.id, chat, subject });
}

export async function standingOf(sql: Sql, conversation: Conversation, moment?: Moment): Promise<Standing> {
  return standingFrom(await rulesOf(sql, conversation), conversation.settings, moment);
}

export function standingFrom(rules: Rules, settings: AccountSettings, moment: Moment = {}): Standing {
  const { decision, optedOut, mode, paused, stoppingUntil } = rules;
  if (decision === "blocked") return "blocked";
  if (optedOut) return "opted_out";
  if ((moment.queuedAt ?? Infinity) <= (stoppingUntil ?? 0)) return "stopped";
  if (paused) return "paused";
  return isTakenOver(rules, moment) ? "human" : (mode ?? settings.mode);
}

export function isTakenOver(
  { takeover, takeoverUntil, partingUntil }: Rules,
  { queuedAt = Infinity, writtenAt }: Moment = {},
): boolean {
  // The owner saw what came while they had the chat, even if we were down and read it only now.
  const at = (takeover === "owner" && writtenAt) || Date.now();
  return takeover !== null && at < (takeoverUntil ?? Infinity) && queuedAt > (partingUntil ?? 0);
}

export async function rememberChat(
  tx: Sql,
  binding: BindingId,
  { chat, sender }: { chat: Chat; sender: string },
  { can, joinedWith }: { can?: Can; joinedWith?: Subject[] } = {},
): Promise<void> {
  const { id, type, name = null } = chat;
  const subject = subjectOf({ chat, sender });
  const route = JSON.stringify({ chat, can } satisfies ChatDetails);
  const heard = { binding, id, type, name, peer: type === "dm" ? sender : null, subject, route, activeAt: Date.now() };
  if (await noteChatAgain(tx, heard)) return;
  // A takeover or a pause can be older than the chat: of the address that we wrote to first, or of the DMs that it joins.
  const [latest] = type === "dm" ? await chatsWith(tx, binding, ...(joinedWith ?? [subject])) : [];
  if (latest && (joinedWith || latest.activeAt === 0)) await copyMode(tx, binding, latest.id, id);
  await noteChat(tx, heard);
}

export function detailsOf(chat: StoredChat | undefined): ChatDetails | undefined {
  return chat?.route ? JSON.parse(chat.route) : undefined;
}
