import type { Rule } from "./facts.js";
import { GO } from "./facts.js";

export const optedOut: Rule = ({ conversation, confirmsOptOut }) =>
  conversation.optedOut && !confirmsOptOut ? { drop: "opted_out" } : GO;
