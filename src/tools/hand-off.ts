import { z } from "zod";
import { handOff as giveToPerson } from "../conversations/modes.js";
import { hint, tellOwners } from "../conversations/notices.js";
import { quoted } from "../text/notes.js";
import { defineTool } from "./tool.js";

export const handOff = defineTool({
  description:
    "Give this iMessage chat to a person, when they ask for one or you cannot help. You get none of its messages until it is handed back.",
  input: { reason: z.string().max(1000).describe("For the person who takes over.") },
  async run({ from, services, store }, { reason }) {
    const news = `The agent has handed over the chat with ${from.subject}: ${quoted(reason, 200)}${hint(from, `/handback ${from.subject} when you are done.`)}`;
    const told = await store.journal.write(async (tx) => {
      await giveToPerson(tx, from, reason);
      return tellOwners(tx, from, "hand_off", news);
    });
    for (const chat of told)
      store.signals.publish({ kind: "queued", binding: from.binding.id, direction: "out", chat });
    // The reason is the model's words, which may quote the chat, so it stays in the record.
    services.monitor.alert({
      kind: "hand_off",
      subject: from.settings.id,
      reason: "hand_off",
      detail: "The agent has handed a chat to a person.",
      remedy: "Find it with `talon-imessage chats list`, answer with `send`, and end with `chats handback`.",
    });
    return "A person has been alerted. Your answer in this turn is still sent, so tell them that someone will take over.";
  },
});
