import type { Control } from "../store/tables.js";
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

export const takeoverOfTurns: Rule = ({ conversation, now, at, byOwner }) =>
  // The owner saw what came while they had the chat, even if we were down and read it only now.
  !byOwner && isTakenOver(conversation, conversation.takeover === "owner" ? at : now) ? { drop: "human" } : GO;
