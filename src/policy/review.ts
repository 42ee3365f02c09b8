import type { Facts, Rule } from "./facts.js";
import { GO } from "./facts.js";

export function isUnderReview({ mode, settings }: Facts["conversation"]): boolean {
  return (mode ?? settings.mode) === "review";
}

/** What the agent wrote needs approval, whenever it goes. */
export const review: Rule = ({ conversation, origin, byAgent, needsApproval, approved }) =>
  !approved && (needsApproval || ((origin === "agent" || byAgent) && isUnderReview(conversation)))
    ? { hold: "review" }
    : GO;
