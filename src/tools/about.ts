import { whyNot } from "../conversations/actions.js";
import type { Ability } from "../provider/sending.js";
import { pageEntries } from "../store/search.js";
import { inside, person, quoted } from "../text/notes.js";
import { defineTool } from "./tool.js";

const ABILITIES: Record<Ability, string> = {
  files: "files",
  thread: "threaded replies",
  effect: "effects",
  voice: "voice notes",
  react: "tapbacks",
  emoji: "emoji tapbacks",
  edit: "edits",
  unsend: "unsending",
  poll: "polls",
};

export const about = defineTool({
  description:
    "Who is in this iMessage chat, their local date, time and zone, and what the chat can do. Use it when you need any of those.",
  input: {},
  async run(call) {
    const { binding, chats, details, settings, subject } = call.from;
    const isGroup = call.from.kind === "group";
    const recent = isGroup
      ? await pageEntries(call.store.journal.sql, { binding: binding.id, chats, limit: 200 })
      : [{ sender: subject }];
    const people = [...new Set(recent.map(({ sender }) => sender))]
      .filter(Boolean)
      .map((address) => person(address, settings.personAt.get(address)?.name));
    const abilities = Object.entries(ABILITIES).map(([ability, words]) => ({
      words,
      why: whyNot(details?.can, ability as Ability),
    }));
    return [
      isGroup
        ? `A group${details?.chat.name ? ` called ${quoted(details.chat.name)}` : ""}. Those who wrote lately: ${people.join(", ")}.`
        : `A direct chat with ${people[0]}.`,
      `It is ${call.when(Date.now())}.`,
      `It is over ${inside(details?.chat.service ?? "iMessage")}, and has ${["texts", ...abilities.flatMap(({ words, why }) => (why ? [] : words))].join(", ")}.`,
      ...abilities.flatMap(({ words, why }) => (why ? `No ${words}: ${why}` : [])),
    ].join("\n");
  },
});
