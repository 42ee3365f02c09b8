import type { Rule } from "./facts.js";
import { GO } from "./facts.js";

export const pausedTurns: Rule = ({ conversation }) => (conversation.pausedFor ? { hold: "paused" } : GO);

/** A pause is there to stop a machine. What a person decided to send still goes. */
export const pausedSends: Rule = (facts) =>
  facts.origin === "operator" || facts.approved || facts.confirmsOptOut ? GO : pausedTurns(facts);
