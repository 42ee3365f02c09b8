import { randomUUID } from "node:crypto";
import type { AccountSettings } from "../config/account.js";
import { NO_TRIES, type Plan, type Reply } from "./outbox.js";
import { render } from "./render.js";
import { split } from "./split.js";

/** A reply's bubbles: its text, then its files. */
export function planOf({ text, files, modelError }: Reply, { errorNotice, bubblePerParagraph }: AccountSettings): Plan {
  const content = modelError ? { text: errorNotice, styles: [] } : render(text.toWellFormed());
  const bubbles = [
    ...split(content, { perParagraph: bubblePerParagraph }),
    ...files.map((file) => ({ text: "", styles: [], file })),
  ];
  return { bubbles, todo: [...bubbles.keys()], keyBase: randomUUID(), tries: NO_TRIES };
}
