import type { Control } from "../store/tables/conversations.js";
import type { Rule } from "./facts.js";
import { GO, isAgentsReply } from "./facts.js";

export function isTakenOver({ takeover, takeoverUntil }: Control, at: number): boolean {
  return takeover !== null && at < (takeoverUntil ?? Number.POSITIVE_INFINITY);
}

export const takeoverOfReplies: Rule = (facts) => {
  const { conversation, now, at } = facts;
  const isParting = at <= (conversation.partingUntil ?? 0);
  return isAgentsReply(facts) && isTakenOver(conversation, now) && !isParting ? { drop: "human" } : GO;
};

export const takeoverOfTurns: Rule = ({ conversation, now, at, byOwner, callsAgent }) => {
  const isOwners = conversation.takeover === "owner";
  // While the owner is writing in a chat, the agent stays quiet unless someone calls it by its wake word.
  if (byOwner || (isOwners && callsAgent)) return GO;
  // The owner saw what came while they had the chat, even if we were down and read it only now.
  return isTakenOver(conversation, isOwners ? at : now) ? { drop: "human" } : GO;
};
