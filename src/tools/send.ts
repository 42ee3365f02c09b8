import { z } from "zod";
import { EFFECTS, type Effect } from "../provider/sending.js";
import { UserError } from "../support/errors.js";
import { limits } from "../support/limits.js";
import { modelText } from "../text/model-text.js";
import { isBlank } from "../text/tidy.js";
import { fileFor } from "./files.js";
import { defineTool } from "./tool.js";

export const send = defineTool({
  description:
    "Send a file, a picture, a voice note, a threaded reply or a text with an effect to this iMessage chat, now. Your final answer is sent anyway, so do not use this for it.",
  input: {
    text: z.string().max(limits.textLength).optional(),
    file: z.string().optional().describe("An artifact:// URI that you made, a file:// URI, or a public https:// URL."),
    replyTo: z.string().optional().describe("A reference from `history`, to thread under."),
    effect: z.enum(Object.keys(EFFECTS) as Effect[]).optional(),
    voice: z.boolean().optional().describe("Send the audio in `file` as a voice note."),
  },
  async run(call, { text = "", file, replyTo, effect, voice = false }) {
    if (!file && (voice || isBlank(modelText(text))))
      throw new UserError(
        voice ? "`voice` needs an audio `file`. Text is not spoken." : "Give `text`, `file` or both.",
      );
    if (file) call.require(voice ? "voice" : "files");
    if (effect) call.require("effect");
    if (replyTo) call.require("thread");
    const target = replyTo ? await call.bubble(replyTo, "person") : undefined;
    const files = file ? [await fileFor(call, file.trim(), { voice })] : [];
    const thread = target?.chat === call.from.chat ? target.guid : undefined;
    return call.send({ text, files, effect, replyTo: thread }, { once: { text, file, thread, effect, voice } });
  },
});
