import type { Rule } from "./facts.js";

/** Drops a message once it is clear that it cannot go in time, so that its sender hears of that early. */
export function unlessExpired(rule: Rule): Rule {
  return (facts) => {
    const decision = rule(facts);
    const goesAt = ("hold" in decision && decision.until) || facts.now;
    return "drop" in decision || goesAt < (facts.expiresAt ?? Number.POSITIVE_INFINITY)
      ? decision
      : { drop: "expired" };
  };
}
