/**
 * Everything that we tell a model about a chat is a note in square brackets, made here. So is every way in which
 * other people's words may stand beside one, and none of those can pass for a note or close one.
 */
import { oneLine, shorten } from "../support/text.js";

const OPENINGS = [
  ...(["Earlier in this chat", "Now", "Sent", "In reply to", "Edited their message", "Unsent their message"] as const),
  ...([
    "Reacted with",
    "Took back",
    "Voted for",
    "Renamed the group",
    "Left the group",
    "Changed the group's photo",
  ] as const),
  ...(["Added to the group", "Removed from the group", "Photo", "Video", "Voice note", "File"] as const),
  ...(["Prompt", "History", "End of", "They typed"] as const),
];

export type Opening = (typeof OPENINGS)[number];

export function note(opening: Opening, rest = ""): string {
  return `[${opening}${rest}]`;
}

const INVISIBLE = String.raw`\p{Default_Ignorable_Code_Point}*`;
const spelt = (opening: string): string =>
  [...opening].map((letter) => (letter === " " ? String.raw`\s+` : letter)).join(INVISIBLE);
/** A bracket, in any width, that opens as a note does. */
const LOOKALIKE = new RegExp(
  String.raw`[\[［⁅❲⟦【〔](?=[\s\p{Default_Ignorable_Code_Point}]{0,16}(?:${OPENINGS.map(spelt).join("|")})(?![\p{L}\p{N}]))`,
  "giu",
);

/** Someone's words, byte for byte, unless they imitate a note. */
export function typed(words: string): string {
  return words.replace(LOOKALIKE, "$&They typed: ");
}

/** Someone's words inside a note. */
export function quoted(words: string, length = 500): string {
  return `"${inside(words, length).replaceAll('"', "'")}"`;
}

/** A name or a value inside a note, or before someone's words. */
export function inside(words: string, length = 80): string {
  return shorten(oneLine(words), length)
    .replace(/[[［]/g, "(")
    .replace(/[\]］]/g, ")");
}

/** A longer piece of someone's material, marked on every line. */
export function fenced(words: string): string {
  return typed(words)
    .split(LINE_BREAK)
    .map((line) => `| ${line}`.trimEnd())
    .join("\n");
}

export const LINE_BREAK = /\r\n|[\n\r\v\f\u0085\u2028\u2029]/;
