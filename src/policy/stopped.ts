import { forgottenSessions } from "../store/conversations.js";
import type { Rule } from "./facts.js";
import { GO, isAgentsReply } from "./facts.js";

/** After `/stop` or `/new`, Talon may still deliver the answer that was under way. */
export const stopped: Rule = (facts) => {
  const { conversation, session, at } = facts;
  if (!isAgentsReply(facts)) return GO;
  if (session && forgottenSessions(conversation).includes(session.id)) return { drop: "forgotten" };
  return at <= (conversation.stoppingUntil ?? 0) ? { drop: "stopped" } : GO;
};
