import { z } from "zod";
import { UserError } from "../support/errors.js";
import { oneLine } from "../support/text.js";
import { defineTool } from "./tool.js";

export const poll = defineTool({
  description:
    "Put a poll in this iMessage chat, when people are to choose among a few options. You are told of each vote, though in a group perhaps only when you are next called.",
  input: { question: z.string().max(500), options: z.array(z.string().max(200)).min(2).max(12) },
  async run(call, input) {
    const question = oneLine(input.question);
    const options = input.options.map(oneLine);
    if (!question || new Set(options.filter(Boolean)).size < options.length)
      throw new UserError("A poll needs a question, and options that differ.");
    call.require("poll");
    // A phone shows a poll's options without its title.
    await call.send({ text: question, asItIs: true }, { once: { question } });
    return call.act({ type: "poll", question, options });
  },
});
