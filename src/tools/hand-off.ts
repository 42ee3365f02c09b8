import { z } from "zod";
import { handOff as giveToPerson } from "../conversations/modes.js";
import { hint, notifyOwners } from "../conversations/notices.js";
import { normaliseAddress } from "../provider/address.js";
import { UserError } from "../support/errors.js";
import { quoted } from "../text/notes.js";
import { defineTool } from "./tool.js";

export const handOff = defineTool({
  description:
    "Give this iMessage chat to a person, when they ask for one or you cannot help. You get none of its messages until it is handed back.",
  input: { reason: z.string().max(1000).describe("For the person who takes over.") },
  async run({ from, services, store }, { reason }) {
    const { settings, subject, route } = from;
    const self = settings.selfChat && route?.chat.ownAddress && normaliseAddress(route.chat.ownAddress);
    if (subject === self) throw new UserError("This is the owner's own chat, so there is nobody else to give it to.");
    const owners = [...new Set([...settings.owner, ...(self ? [self] : [])])];
    const text = `The agent has handed over the chat with ${subject}: ${quoted(reason, 200)}${hint(from, `/handback ${subject} when you are done.`)}`;
    const told = await store.journal.write(async (tx) => {
      await giveToPerson(tx, from, reason);
      return notifyOwners(tx, from, "hand_off", { text, owners });
    });
    for (const chat of told)
      store.signals.publish({ kind: "queued", binding: from.binding.id, direction: "out", chat });
    // The reason is the model's words, which may quote the chat, so it stays in the record.
    services.monitor.alert({
      kind: "hand_off",
      subject: settings.id,
      reason: "hand_off",
      detail: "The agent has handed a chat to a person.",
      remedy: "Find it with `talon-imessage chats list`, answer with `send`, and end with `chats handback`.",
    });
    return "A person has been alerted. Your answer in this turn is still sent, so tell them that someone will take over.";
  },
});
