/** Reads how a person has named a chat or a sender. Anyone can name a group, so an address or an id always comes first. */
import type { Account } from "../accounts/context.js";
import { parseAddress } from "../provider/address.js";
import { peerOf, subjectOfChat, withoutService } from "../provider/imessage.js";
import { chatsWith, groupsOf } from "../store/chats.js";
import type { ChatId } from "../store/ids.js";
import { listMessages } from "../store/reports.js";
import { decisionOn } from "../store/rules.js";
import { namedSenders } from "../store/senders.js";
import type { Sql } from "../store/sql.js";
import { UserError } from "../support/errors.js";
import { oneLine } from "../support/text.js";
import { type Conversation, conversationWith } from "./conversation.js";

function only<Group extends { subject: string; name: string | null }>(
  groups: Group[],
  typed: string,
): Group | undefined {
  const plain = (name: string): string => oneLine(name).normalize().toLowerCase().replaceAll("’", "'");
  // Nobody types the emoji in a group's name.
  const letters = (name: string): string => plain(name).replace(/[^\p{L}\p{N}]/gu, "");
  const alike = (form: typeof plain): Group[] =>
    groups.filter(({ name }) => name && form(name) && form(name) === form(typed));
  const named = alike(plain).length > 0 ? alike(plain) : alike(letters);
  const ids = [...new Set(named.map(({ subject }) => withoutService(subject)))];
  if (ids.length > 1) throw new UserError(`Several groups have that name. Give one's id: ${ids.join(", ")}.`);
  return named[0];
}

/** By a chat's id, an address in any spelling, or a group's name. */
export async function conversationNamed(
  sql: Sql,
  account: Account,
  typed: string,
): ReturnType<typeof conversationWith> {
  const conversation = await conversationWith(sql, account, typed);
  if (conversation.known || parseAddress(typed, account.settings.region)) return conversation;
  const group = only(await groupsOf(sql, account.binding.id), typed);
  return group ? conversationWith(sql, account, group.id) : conversation;
}

export async function knownConversation(sql: Sql, account: Account, typed: string): Promise<Conversation> {
  const conversation = await conversationNamed(sql, account, typed);
  if (conversation.known) return conversation;
  const hint =
    /^[\d\s().-]+$/.test(typed) && !account.settings.region
      ? "A number needs + and its country code."
      : "`talon-imessage chats list` shows their ids.";
  throw new UserError(`This account has no such chat. ${hint}`, { kind: "not_found" });
}

/** Every id under which something may be kept for what was typed. For an address, that is all of the person's DMs. */
export async function chatsNamed(sql: Sql, account: Account, typed: string): Promise<ChatId[]> {
  const { chat, subject } = await conversationNamed(sql, account, typed);
  const ids = (await chatsWith(sql, account.binding.id, subject)).map(({ id }) => id);
  const address = parseAddress(typed, account.settings.region);
  const others = address
    ? [address, ...ids]
    : ids.filter((id) => id === String(subject) || withoutService(id) === withoutService(chat));
  return [...new Set([chat, ...others])];
}

/** A chat stands for whoever must be allowed in it: for a DM, that is the person. */
export async function subjectNamed(sql: Sql, { binding, settings }: Account, typed: string): Promise<string> {
  const address = parseAddress(peerOf(typed) || typed, settings.region);
  if (address) return address;
  if (await decisionOn(sql, binding.id, withoutService(typed))) return typed;
  const [written] = typed
    ? await listMessages(sql, { bindings: [binding.id], chat: typed, direction: "in", limit: 1 })
    : [];
  if (written) return written.subject;
  if (typed.includes(";")) return peerOf(typed) ? subjectOfChat(typed) : typed.replace(/^[^;]*\|/, "");
  const group = only([...(await groupsOf(sql, binding.id)), ...(await namedSenders(sql, binding.id))], typed);
  if (group) return group.subject;
  throw new UserError(
    "That is not a listed sender, a number with + and its country code, an e-mail address, or a group's name or GUID.",
  );
}
