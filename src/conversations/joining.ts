/** Joins each person's DMs into one conversation, or parts them again, when `joinDms` or `people` has changed. */

import type { Account, AccountContext } from "../accounts/context.js";
import { getBinding, updateBinding } from "../store/bindings.js";
import type { StoredChat } from "../store/chats.js";
import { dmsOf } from "../store/chats.js";
import {
  CONTROL_COLUMNS,
  getConversations,
  insertConversation,
  moveChats,
  updateConversation,
} from "../store/conversations.js";
import type { Tx } from "../store/events.js";
import { columnsOf } from "../store/sql.js";
import { shortHash } from "../support/crypto.js";
import { joinedSubjects } from "./chat-id.js";
import { siblingOf } from "./conversation.js";

export async function applyJoinDms({
  binding,
  settings,
  sql,
  write,
}: Pick<AccountContext, "binding" | "settings" | "sql" | "write">): Promise<void> {
  const joinedBy = shortHash(JSON.stringify(settings.joinDms && settings.people.map(({ addresses }) => addresses)));
  if ((await getBinding(sql, binding.id)).joinedBy === joinedBy) return;
  const account = { binding, settings };
  for (const chats of grouped(await dmsOf(sql, binding.id), ({ conversation }) => conversation))
    await write((tx) => separate(tx, account, chats));
  const personOf = ({ subject }: StoredChat): unknown => joinedSubjects(settings, subject)[0];
  for (const chats of settings.joinDms ? grouped(await dmsOf(sql, binding.id), personOf) : [])
    await write((tx) => join(tx, chats));
  await write((tx) => updateBinding(tx, binding.id, { joinedBy }));
}

/** Groups the chats by key, and returns only the groups that have more than one. */
function grouped(chats: StoredChat[], keyOf: (chat: StoredChat) => unknown): StoredChat[][] {
  const groups = new Map<unknown, StoredChat[]>();
  for (const chat of chats) groups.set(keyOf(chat), [...(groups.get(keyOf(chat)) ?? []), chat]);
  return [...groups.values()].filter(({ length }) => length > 1);
}

/** The Session stays with the chat that Talon knows it by. Each other chat finds its own earlier one again. */
async function separate(tx: Tx, { binding, settings }: Account, chats: StoredChat[]): Promise<void> {
  const [conversation] = await getConversations(
    tx,
    chats.map((chat) => chat.conversation),
  );
  const anchor = chats.find(({ id }) => id === conversation?.talonId) ?? chats[0];
  if (!conversation?.joinedAt || !anchor) return;
  const placed = [anchor];
  const isAddress = ({ id, subject }: StoredChat): boolean => String(id) === subject;
  for (const chat of chats.filter((each) => each !== anchor)) {
    const theirs = placed.filter(({ subject }) => joinedSubjects(settings, chat.subject).includes(subject));
    const sibling = settings.joinDms || isAddress(chat) ? theirs[0] : siblingOf(settings, chat.id, theirs);
    const control = { ...columnsOf(conversation, CONTROL_COLUMNS), binding: binding.id, joinedAt: null };
    const id = sibling?.conversation ?? (await insertConversation(tx, control));
    if (!sibling) await updateConversation(tx, id, columnsOf(conversation, ["authenticated", "forgottenAt"]));
    if (id !== chat.conversation) await moveChats(tx, [chat], id);
    placed.push({ ...chat, conversation: id });
  }
  if (!settings.joinDms) await updateConversation(tx, conversation.id, { joinedAt: null });
}

/** They keep the Session that they were joined in before, or else the one that they last used. */
async function join(tx: Tx, chats: StoredChat[]): Promise<void> {
  const ids = [...new Set(chats.map(({ conversation }) => conversation))];
  const conversations = await getConversations(tx, ids);
  const [kept] = conversations.sort(
    (a, b) =>
      (b.joinedAt ?? 0) - (a.joinedAt ?? 0) ||
      Number(!a.talonId) - Number(!b.talonId) ||
      ids.indexOf(a.id) - ids.indexOf(b.id),
  );
  if (!kept || ids.length === 1) return;
  const most = (column: "authenticated" | "forgottenAt"): number =>
    Math.max(...conversations.map((each) => each[column] ?? 0));
  // Who is in charge goes by the chat that was last written in.
  const control = columnsOf(conversations.find(({ id }) => id === ids[0]) ?? kept, CONTROL_COLUMNS);
  await updateConversation(tx, kept.id, {
    ...control,
    joinedAt: Date.now(),
    authenticated: most("authenticated"),
    forgottenAt: most("forgottenAt") || null,
  });
  await moveChats(
    tx,
    chats.filter(({ conversation }) => conversation !== kept.id),
    kept.id,
  );
}
