/** Who is in charge of a chat. */

import { addEntry } from "../store/entries.js";
import type { ChatId } from "../store/ids.js";
import { type StoredMode, saveMode } from "../store/rules.js";
import type { Sql } from "../store/sql.js";
import { MINUTE } from "../support/time.js";
import { type Conversation, isTakenOver, rulesOf } from "./conversation.js";
import { skipWaiting } from "./inbox.js";
import { chatsIn, joinedSubjects } from "./joining.js";
import { withholdQueued } from "./outbox.js";

/** No turn is taken to last longer. */
export const LONGEST_TURN_MS = 15 * MINUTE;

/** Changes every chat that the agent knows as this conversation. Gives their ids, to wake once it is committed. */
export async function changeMode(tx: Sql, conversation: Conversation, change: Partial<StoredMode>): Promise<ChatId[]> {
  const chats = await chatsIn(tx, conversation);
  for (const chat of chats) await saveMode(tx, conversation.binding.id, chat, change);
  return chats;
}

/** Ends what waits on either side, as the gate would. */
async function silence(
  tx: Sql,
  { binding, settings, subject }: Conversation,
  standing: "human" | "stopped",
  before?: number,
): Promise<void> {
  const subjects = joinedSubjects(settings, subject);
  await withholdQueued(tx, binding.id, subjects, standing);
  await skipWaiting(tx, binding.id, subjects, { reason: standing, before });
}

export async function takeOver(tx: Sql, conversation: Conversation): Promise<ChatId[]> {
  await silence(tx, conversation, "human");
  return changeMode(tx, conversation, { takeover: "operator", takeoverUntil: null, partingUntil: null });
}

/** The owner has written in this chat. That does not put an end to a takeover that has none. */
export async function ownerTakesOver(tx: Sql, conversation: Conversation, writtenAt: number): Promise<ChatId[]> {
  const { takeover, takeoverUntil } = await rulesOf(tx, conversation);
  const until = Math.max(Math.min(writtenAt, Date.now()) + conversation.settings.takeoverMs, takeoverUntil ?? 0);
  // iCloud can add an old message late.
  if (until > Date.now()) await silence(tx, conversation, "human");
  else await skipWaiting(tx, conversation.binding.id, [conversation.subject], { reason: "human", before: until });
  const isOpenEnded = takeover && takeoverUntil === null;
  return changeMode(tx, conversation, {
    partingUntil: null,
    ...(!isOpenEnded && { takeover: "owner", takeoverUntil: until }),
  });
}

/** Without `mode`, the chat goes back to the one that it had. */
export function handBack(tx: Sql, conversation: Conversation, mode?: StoredMode["mode"]): Promise<ChatId[]> {
  return changeMode(tx, conversation, {
    ...(mode && { mode }),
    takeover: "operator",
    takeoverUntil: Date.now(),
    partingUntil: null,
  });
}

/** The agent gives a chat to a person. What it says in this turn still goes. */
export async function handOff(tx: Sql, conversation: Conversation, reason: string): Promise<void> {
  const { binding, chat } = conversation;
  await addEntry(tx, {
    binding: binding.id,
    chat,
    message: null,
    kind: "hand_off",
    author: "agent",
    text: reason,
    at: Date.now(),
  });
  // Where a person has the chat already, this must not give the agent its voice back.
  if (isTakenOver(await rulesOf(tx, conversation))) return;
  await changeMode(tx, conversation, {
    takeover: "hand_off",
    takeoverUntil: null,
    partingUntil: Date.now() + LONGEST_TURN_MS,
  });
}

/** Withholds all that the agent says in this chat, until its lane has seen the turn end. */
export async function stopAnswering(tx: Sql, conversation: Conversation): Promise<ChatId[]> {
  await silence(tx, conversation, "stopped");
  return changeMode(tx, conversation, { stoppingUntil: Date.now() + LONGEST_TURN_MS });
}
