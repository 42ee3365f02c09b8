import { z } from "zod";
import { TAPBACKS } from "../provider/sending.js";
import { UserError } from "../support/errors.js";
import { defineTool } from "./tool.js";

/** Models often give a classic tapback as its picture, which every line can do. */
const PICTURES: Record<string, string> = {
  "❤": "love",
  "👍": "like",
  "👎": "dislike",
  "‼": "emphasize",
  "❓": "question",
};

export const react = defineTool({
  description: "Put a tapback on a message in this iMessage chat. Use it where a person would react and not write.",
  input: {
    reaction: z.string().describe(`${TAPBACKS.join(", ")}, or one emoji.`),
    message: z.string().optional().describe("A reference from `history`. The default is their latest."),
    remove: z.boolean().optional().describe("Take it back."),
  },
  async run(call, { reaction: typed, message, remove = false }) {
    const given = typed.trim().toLowerCase();
    const reaction = PICTURES[given.replace("\ufe0f", "")] ?? given;
    if (!TAPBACKS.some((name) => name === reaction) && !/^(\p{RGI_Emoji}|\p{Extended_Pictographic})$/v.test(reaction))
      throw new UserError(`A reaction is one of ${TAPBACKS.join(", ")}, or one emoji.`);
    const { guid: target, chat } = await call.bubble(message, "person");
    return call.act({ type: "react", target, reaction, remove }, chat);
  },
});
