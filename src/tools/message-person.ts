import { z } from "zod";
import { conversationWith } from "../conversations/conversation.js";
import { parseAddress } from "../provider/address.js";
import { decisionOn } from "../store/contact-flags.js";
import { UserError } from "../support/errors.js";
import { modelText } from "../text/model-text.js";
import { LONGEST_BUBBLE } from "../text/split.js";
import { isBlank } from "../text/tidy.js";
import type { Call } from "./call.js";
import { defineTool } from "./tool.js";

/** Only someone who is allowed by name. `"*"` would let whoever texts the agent have it text anyone. */
async function recipient({ from: { binding, settings }, store }: Call, to: string): Promise<string> {
  const named = settings.people.filter(({ name }) => name.toLowerCase() === to.trim().toLowerCase());
  if (named.length > 1) throw new UserError("Several people have that name. Give the address.");
  for (const address of named[0]?.addresses ?? [parseAddress(to, settings.region) ?? ""]) {
    const decision = await decisionOn(store.journal.sql, binding.id, address);
    if (decision === "allowed" || (decision !== "blocked" && settings.allowFrom.includes(address))) return address;
  }
  throw new UserError("Nothing was sent. You may text only people whom the operator has allowed by name.");
}

export const messagePerson = defineTool({
  description:
    "Text another person, outside this iMessage chat, when you are asked to pass something on. Say who it is from.",
  input: {
    to: z.string().max(200).describe("Their name, number or e-mail address."),
    text: z.string().max(LONGEST_BUBBLE),
  },
  async run(call, { to, text }) {
    if (isBlank(modelText(text))) throw new UserError("The text is empty.");
    const { chat } = await conversationWith(call.store.journal.sql, call.from, await recipient(call, to));
    return call.send({ text, unasked: true }, { chat, once: { text } });
  },
});
