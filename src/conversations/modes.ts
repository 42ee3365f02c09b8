/** Who is in charge of a chat. */
import { saveMode } from "../store/chats.js";
import { addEntry } from "../store/entries.js";
import type { Sql } from "../store/sql.js";
import { MINUTE } from "../support/time.js";
import { type Conversation, standingOf } from "./conversation.js";

const LONGEST_TURN_MS = 15 * MINUTE;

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
  if ((await standingOf(tx, conversation)) === "human") return;
  await saveMode(tx, binding.id, chat, {
    takeover: "hand_off",
    takeoverUntil: null,
    partingUntil: Date.now() + LONGEST_TURN_MS,
  });
}
