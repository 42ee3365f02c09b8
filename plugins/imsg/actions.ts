import type { Action } from "../../src/provider/index.js";

/** The method and parameters for an action, but for its chat. */
export function requestFor(action: Action): { method: string; params: object } {
  switch (action.type) {
    case "react":
      return {
        method: "tapback",
        params: { message_guid: action.target, reaction: action.reaction, remove: action.remove },
      };
    case "edit":
      return { method: "message.edit", params: { message_guid: action.target, text: action.text } };
    case "unsend":
      return { method: "message.unsend", params: { message_guid: action.target } };
    case "poll":
      // The core has already sent the question as a text.
      return {
        method: "poll.send",
        params: { question: action.question, options: action.options, suppress_comment: true },
      };
  }
}
