import type { Received } from "../conversations/inbox.js";
import type { Incoming } from "../provider/changes.js";
import type { ChatId } from "../store/ids.js";
import type { MessageState } from "../store/tables.js";

/** What is to become of a change. Whatever is not forwarded has a reason. */
export interface Admitted extends Pick<Received, "before" | "byOwner" | "command"> {
  change: Incoming;
  state: MessageState;
  reason?: string;
  detail?: string;
  /** It was said in a chat that is let in. */
  recorded?: boolean;
  /** What follows from it, once it is stored. Gives the chats to wake. */
  effect?(): Promise<ChatId[]>;
}

export function skipped(change: Incoming, reason: string): Admitted {
  return { change, state: "skipped", reason };
}

export function onlyRecorded(change: Incoming, reason: string): Admitted {
  return { ...skipped(change, reason), recorded: true };
}
