/** Which conversation is meant, and how it stands. */

import type { Account } from "../accounts/context.js";
import type { AccountSettings } from "../config/account.js";
import { parseAddress } from "../provider/address.js";
import type { Chat } from "../provider/changes.js";
import { subjectOfChat, withoutService } from "../provider/imessage.js";
import type { Can } from "../provider/sending.js";
import { chatsWith, getChat, noteChat, type StoredChat } from "../store/chats.js";
import type { BindingId, ChatId, Subject } from "../store/ids.js";
import { type Rules, rulesFor } from "../store/rules.js";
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

export function standingFrom(
  rules: Rules,
  settings: AccountSettings,
  { queuedAt = Infinity, writtenAt }: Moment = {},
): Standing {
  const { decision, optedOut, mode, paused, takeover, takeoverUntil, partingUntil, stoppingUntil } = rules;
  if (decision === "blocked") return "blocked";
  if (optedOut) return "opted_out";
  if (queuedAt <= (stoppingUntil ?? 0)) return "stopped";
  if (paused) return "paused";
  // The owner saw what came while they had the chat, even if we were down and read it only now.
  const at = (takeover === "owner" && writtenAt) || Date.now();
  const isTaken = takeover && at < (takeoverUntil ?? Infinity) && queuedAt > (partingUntil ?? 0);
  return isTaken ? "human" : (mode ?? settings.mode);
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
