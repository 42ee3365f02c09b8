import { z } from "zod";
import { TAPBACKS } from "../provider/sending.js";
import { UserError } from "../support/errors.js";
import { defineTool } from "./tool.js";

/** Models often give a tapback as its usual emoji, or by another name. */
const OTHER_NAMES = {
  love: ["❤", "heart"],
  like: ["👍", "thumbs up"],
  dislike: ["👎", "thumbs down"],
  laugh: ["😂", "haha", "ha ha"],
  emphasize: ["‼", "!!", "emphasise", "emphasis", "exclamation"],
  question: ["❓", "?", "question mark"],
};
/** These go as themselves where the line has emoji tapbacks. Elsewhere the nearest tapback says the same. */
const SIMILAR_EMOJI = {
  love: "♥🩷💖💕💗😍🥰",
  like: "👍",
  dislike: "👎",
  laugh: "🤣😆😄😹",
  emphasize: "❗❕",
  question: "❔⁉",
};

function reactionFor(typed: string, hasEmoji: boolean): string {
  const given = typed.trim().toLowerCase();
  const plain = given.replace("\ufe0f", "").replace(/[_-]/g, " ");
  const toneless = plain.replace(/\p{Emoji_Modifier}/u, "");
  const isSimilar = (name: keyof typeof SIMILAR_EMOJI): boolean =>
    !hasEmoji && [...SIMILAR_EMOJI[name]].includes(toneless);
  const tapback = TAPBACKS.find((name) => name === plain || OTHER_NAMES[name].includes(plain) || isSimilar(name));
  if (tapback || /^(\p{RGI_Emoji}|\p{Extended_Pictographic})$/v.test(given)) return tapback ?? given;
  throw new UserError(`A reaction is one of ${TAPBACKS.join(", ")}, or one emoji.`);
}

export const react = defineTool({
  description: "Put a tapback on a message in this iMessage chat. Use it where a person would react and not write.",
  input: {
    reaction: z.string().describe(`${TAPBACKS.join(", ")}, or one emoji.`),
    message: z.string().optional().describe("A reference from `history`. The default is their latest."),
    remove: z.boolean().optional().describe("Take it back."),
  },
  async run(call, { reaction: typed, message, remove = false }) {
    const reaction = reactionFor(typed, call.from.details?.can?.emoji === true);
    const { guid: target, chat } = await call.bubble(message, "person");
    return call.act({ type: "react", target, reaction, remove }, chat);
  },
});
