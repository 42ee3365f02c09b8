import { z } from "zod";
import { whyNotChange } from "../conversations/actions.js";
import { UserError } from "../support/errors.js";
import { bubblesOf } from "../text/bubbles.js";
import { modelText } from "../text/model-text.js";
import { LONGEST_BUBBLE } from "../text/split.js";
import type { Call } from "./call.js";
import { defineTool } from "./tool.js";

const message = z.string().optional().describe("A reference from `history`. The default is your latest.");

async function changeable(
  call: Call,
  reference: string | undefined,
  type: "edit" | "unsend",
): ReturnType<Call["bubble"]> {
  call.require(type);
  const bubble = await call.bubble(reference, "agent");
  const why = bubble.author === "agent" ? whyNotChange(bubble, type) : "Only your own messages can be changed.";
  if (why) throw new UserError(`Nothing was changed. ${why}`);
  return bubble;
}

export const edit = defineTool({
  description: "Correct a text that you sent in this iMessage chat, within 15 minutes.",
  input: { text: z.string().max(LONGEST_BUBBLE).describe("The whole new text."), message },
  async run(call, input) {
    const { guid: target, chat, kind, extras } = await changeable(call, input.message, "edit");
    if (kind !== "text" || extras.files) throw new UserError("Only a text can be edited.");
    const text = (await bubblesOf(modelText(input.text), false)).map((bubble) => bubble.text).join("\n");
    if (!text) throw new UserError("The new text is empty. To take a message back, use `unsend`.");
    return call.act({ type: "edit", target, text: (call.from.settings.replyPrefix ?? "") + text }, chat);
  },
});

export const unsend = defineTool({
  description: "Take back a message that you sent in this iMessage chat, within 2 minutes.",
  input: { message },
  async run(call, input) {
    const { guid: target, chat } = await changeable(call, input.message, "unsend");
    return call.act({ type: "unsend", target }, chat);
  },
});
