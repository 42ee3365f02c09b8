/** `joinDms`: Talon knows all of a person's DMs by the id of one, and the reply goes where they last wrote. */
import type { Account, AccountContext } from "../accounts/context.js";
import type { AccountSettings } from "../config/account.js";
import type { Chat } from "../provider/changes.js";
import { withoutService } from "../provider/imessage.js";
import { chatsWith, type StoredChat, updateChat } from "../store/chats.js";
import type { ChatId, Subject } from "../store/ids.js";
import { latestSession } from "../store/sessions.js";
import type { Sql } from "../store/sql.js";
import { type Conversation, conversationOf, conversationWith, detailsOf } from "./conversation.js";

export interface Joined {
  chat: Chat;
  sender: string;
}

/** The addresses that are one conversation with this one. */
export function joinedSubjects({ joinDms, personAt }: AccountSettings, subject: Subject): Subject[] {
  return (joinDms && personAt.get(subject)?.addresses) || [subject];
}

/** The one that was last written in comes first. Empty unless they are joined. */
async function joinedDms(sql: Sql, { binding, settings, subject }: Conversation): Promise<StoredChat[]> {
  const chats = settings.joinDms ? await chatsWith(sql, binding.id, ...joinedSubjects(settings, subject)) : [];
  return chats.filter(({ type, activeAt }) => type === "dm" && activeAt > 0);
}

/** Every id under which what the agent may know of this conversation is recorded. */
export async function chatsIn(sql: Sql, conversation: Conversation): Promise<ChatId[]> {
  const { binding, chat, subject } = conversation;
  // An SMS sender can be forged, so unless they are joined, such a chat does not see the same person's iMessages.
  const isRenamed = (id: string): boolean =>
    withoutService(id) === withoutService(chat) && ![id, chat].some((each) => /^(SMS|RCS);-/.test(each));
  const renamed = (await chatsWith(sql, binding.id, subject)).map(({ id }) => id).filter(isRenamed);
  const joined = (await joinedDms(sql, conversation)).map(({ id }) => id);
  // What opened a chat was sent to the bare address.
  const address: string = subject;
  return [...new Set([chat, ...renamed, ...joined, ...(isRenamed(chat) ? [address] : [])])];
}

/** For what the agent says in the conversation that Talon knows by this id. */
export async function whereToAnswer(
  sql: Sql,
  account: Account,
  talonChat: string,
): ReturnType<typeof conversationWith> {
  const named = await conversationWith(sql, account, talonChat);
  const [known] = await joinedDms(sql, named);
  return known ? { ...conversationOf(account, { chat: known.id, subject: known.subject }), known } : named;
}

/** Undefined where Talon knows a chat by its own id. The first choice is kept, and is the chat that has their Session. */
export async function joinedTo(
  { sql, write }: AccountContext,
  conversation: Conversation,
): Promise<Joined | undefined> {
  const { binding, chat } = conversation;
  const dms = await joinedDms(sql, conversation);
  let [anchor] = dms.filter(({ anchoredAt }) => anchoredAt).sort((a, b) => Number(b.anchoredAt) - Number(a.anchoredAt));
  if (!anchor && dms.length > 0) {
    const written = await Promise.all(
      dms.map(async (dm) => ({
        dm,
        at: (await latestSession(sql, binding.id, dm.id))?.writtenAt ?? Number(dm.id !== chat),
      })),
    );
    const { dm } = written.reduce((latest, each) => (each.at > latest.at ? each : latest));
    await write((tx) => updateChat(tx, binding.id, dm.id, { anchoredAt: Date.now() }));
    anchor = dm;
  }
  if (!anchor || anchor.id === chat) return undefined;
  return { chat: detailsOf(anchor)?.chat ?? { id: anchor.id, guid: anchor.id, type: "dm" }, sender: anchor.subject };
}
