import type { Rule } from "./facts.js";
import { GO } from "./facts.js";

export const access: Rule = ({ conversation, setterIsShutOut }) =>
  conversation.decision === "blocked" ? { drop: "blocked" } : setterIsShutOut ? { drop: "not_allowed" } : GO;
