import { changeControl, LONGEST_TURN_MS } from "../conversations/control.js";
import type { Conversation } from "../conversations/conversation.js";
import { howToAnswer, noteToSelf, notifyOwners, ownersOf } from "../conversations/notices.js";
import { isTakenOver } from "../policy/takeover.js";
import { addEntry } from "../store/entries.js";
import { UserError } from "../support/errors.js";
import { quoted } from "../text/notes.js";
import { defineOperation } from "./operation.js";

/** The agent gives a chat to a person. What it says in this turn still goes. Gives whether an owner gets a text about it. */
export const handOff = defineOperation("chat", async (tx, conversation: Conversation, reason: string) => {
  const { binding, chat, subject } = conversation;
  if (subject === noteToSelf(conversation))
    throw new UserError("This is the owner's own chat, so there is nobody else to give it to.");
  await addEntry(tx, {
    binding: binding.id,
    chat,
    message: null,
    kind: "hand_off",
    author: "agent",
    text: reason,
    at: Date.now(),
  });
  // If a person already has the chat, a hand-off must not let the agent's current answer through.
  if (!isTakenOver(conversation, Date.now()))
    await changeControl(tx, conversation, {
      takeover: "hand_off",
      takeoverUntil: null,
      partingUntil: Date.now() + LONGEST_TURN_MS,
    });
  tx.emit({ type: "chat.handed_off", binding: binding.id, chat, subject, data: { reason } });
  return notifyOwners(tx, conversation, "hand_off", {
    text: `The agent has handed over the chat with ${subject}: ${quoted(reason, 200)}${howToAnswer(conversation)}`,
    owners: ownersOf(conversation).filter((owner) => owner !== subject),
  });
});
