import type { Rule } from "./facts.js";
import { GO } from "./facts.js";

export const pausedTurns: Rule = ({ conversation }) => (conversation.pausedFor ? { hold: "paused" } : GO);

/** A pause stops only automatic messages. What a person chose to send is still sent. */
export const pausedSends: Rule = (facts) =>
  facts.origin === "operator" || facts.approved || facts.confirmsOptOut ? GO : pausedTurns(facts);
