/** Reads how a person has named a chat or a sender. Anyone can name a group, so an address or an id always comes first. */

import type { Account } from "../accounts/context.js";
import { parseAddress } from "../provider/address.js";
import { chatsWith, groupsOf } from "../store/chats.js";
import { decisionOn } from "../store/contact-flags.js";
import type { ChatId } from "../store/ids.js";
import { listMessages } from "../store/reports.js";
import type { SenderName } from "../store/senders.js";
import { namedSenders } from "../store/senders.js";
import type { Sql } from "../store/sql.js";
import { UserError } from "../support/errors.js";
import { oneLine } from "../support/text.js";
import { identityOf } from "./chat-id.js";
import { type Conversation, chatsIn, conversationWith, isListed } from "./conversation.js";

function groupNamed<Group extends { subject: string; name: string | null }>(
  groups: Group[],
  typed: string,
): Group | undefined {
  const plain = (name: string): string => oneLine(name).normalize().toLowerCase().replaceAll("’", "'");
  // Nobody types the emoji in a group's name.
  const letters = (name: string): string => plain(name).replace(/[^\p{L}\p{N}]/gu, "");
  const alike = (form: typeof plain): Group[] =>
    groups.filter(({ name }) => name && form(name) && form(name) === form(typed));
  const named = alike(plain).length > 0 ? alike(plain) : alike(letters);
  const ids = [...new Set(named.map(({ subject }) => subject))];
  if (ids.length > 1) throw new UserError(`Several groups have that name. Give one's id: ${ids.join(", ")}.`);
  return named[0];
}

/** By a chat's id, an address in any spelling, or a group's name. */
export async function conversationNamed(sql: Sql, account: Account, typed: string): Promise<Conversation> {
  const conversation = await conversationWith(sql, account, typed);
  if (conversation.stored || parseAddress(typed, account.settings.region)) return conversation;
  const group = groupNamed(await groupsOf(sql, account.binding.id), typed);
  return group ? conversationWith(sql, account, group.id) : conversation;
}

export async function knownConversation(sql: Sql, account: Account, typed: string): Promise<Conversation> {
  const conversation = await conversationNamed(sql, account, typed);
  if (isListed(conversation)) return conversation;
  const hint =
    /^[\d\s().-]+$/.test(typed) && !account.settings.region
      ? "A number needs + and its country code."
      : "`talon-imessage chats list` shows their ids.";
  throw new UserError(`This account has no such chat. ${hint}`, { kind: "not_found" });
}

/** Every id under which something may be kept for what was typed. For an address, that is all of the person's DMs. */
export async function chatsNamed(sql: Sql, account: Account, typed: string): Promise<ChatId[]> {
  const conversation = await conversationNamed(sql, account, typed);
  const theirs = parseAddress(typed, account.settings.region)
    ? await chatsWith(sql, account.binding.id, conversation.subject)
    : [];
  return [...new Set([...(await chatsIn(sql, conversation)), ...theirs.map(({ id }) => id)])];
}

/** Whom a decision is about, and how to list them. A chat stands for whoever must be allowed in it. */
export async function subjectNamed(sql: Sql, { binding, settings }: Account, typed: string): Promise<SenderName> {
  const { subject: key, type, isOpaque } = identityOf(settings, typed);
  if (!isOpaque) return { key, subject: type === "group" ? typed : key };
  if (await decisionOn(sql, binding.id, key)) return { key, subject: key };
  const [written] = typed
    ? await listMessages(sql, { bindings: [binding.id], chat: typed, direction: "in", limit: 1 })
    : [];
  const listed = (await namedSenders(sql, binding.id)).map((sender) => ({ ...sender, subject: sender.key }));
  const found = written ?? groupNamed([...(await groupsOf(sql, binding.id)), ...listed], typed);
  if (found) return { key: found.subject, subject: found.subject };
  throw new UserError(
    "That is not a listed sender, a number with + and its country code, an e-mail address, or a group's name or GUID.",
  );
}
