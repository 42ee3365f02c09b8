import type { Generated } from "kysely";
import type { BindingId, ChatId, ConversationId, MessageId, Subject, TurnId } from "../ids.js";
import type { Origin } from "./messages.js";

/** A Workflow's run is `waiting` while it is paused for the person's answer. */
export type TurnState = "running" | "waiting" | "done" | "failed" | "cancelled";

export type ConsumerKind = "session" | "channel" | "workflow";

/** A turn that Talon has accepted. Until then, its state is the phase of the message at its head. */
export interface TurnsTable {
  id: Generated<TurnId>;
  binding: BindingId;
  conversation: ConversationId;
  /** The id by which Talon knew the conversation. */
  chat: ChatId;
  message: MessageId | null;
  origin: Origin;
  /** Whose text started it, or who set the reminder that did. */
  sender: Subject;
  event: string;
  state: TurnState;
  connector: string;
  consumer: ConsumerKind;
  namespace: string;
  /** Empty for a Workflow. */
  agent: string;
  /** The name of the Channel or the Workflow. */
  target: string;
  /** The Workflow's run, or the Session that the Channel made for this turn, once it has been found. */
  run: string | null;
  /** How many of its tokens have been counted. */
  tokens: Generated<number>;
  /** The key in the outbox of the message that reports its failure. */
  failure: string | null;
  /** When something that the model wrote before a tool call was last sent. */
  progressAt: number | null;
  /** Null for a consumer that is not a Session, and once the Session has been deleted. */
  session: string | null;
  continuity: string;
  replyMode: string;
  /** The last message of the Session's transcript that is accounted for. */
  checkpoint: string | null;
  startedAt: number;
  /** When to look at it next. */
  checkAt: number | null;
}
