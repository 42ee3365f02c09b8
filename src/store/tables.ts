import type { Generated } from "kysely";
import type { BindingId, ChatId, ConversationId, EntryId, MessageId, ScheduleId, Subject, TurnId } from "./ids.js";

/** The journal's tables. Times are epoch milliseconds, flags are 0 or 1, and JSON is kept as text. */
export interface Tables {
  meta: { key: string; value: string };
  bindings: BindingsTable;
  cursors: { binding: BindingId; line: string; cursor: string | null; since: number };
  messages: MessagesTable;
  entries: EntriesTable;
  conversations: ConversationsTable;
  chats: ChatsTable;
  /** Who has written in which group. */
  members: { binding: BindingId; subject: Subject; address: string };
  turns: TurnsTable;
  contactFlags: ContactFlagsTable;
  /** What a daily cap has been spent on. `day` is the person's own date. The subject of the whole account is empty. */
  counters: { binding: BindingId; name: CounterName; subject: Subject; day: string; count: number };
  /** Alerts that `alertUrl` has not taken yet. */
  alerts: { id: Generated<number>; data: string; at: number; dueAt: number };
  events: EventsTable;
  webhookDeliveries: WebhookDeliveriesTable;
  schedules: SchedulesTable;
  /** What people's files became: a `file://` URI in Talon, or the token of a link of ours. */
  uploads: { binding: BindingId; chat: ChatId; sender: string; ref: string; name: string; at: number };
  /** The conversation for which Talon said that a Session was starting a turn. */
  callers: { session: string; binding: BindingId; conversation: ConversationId; at: number };
  senders: SendersTable;
  files: { token: string; name: string; mediaType: string; bytes: number; expiresAt: number };
  fileChunks: { token: string; part: number; data: Uint8Array };
  replicas: { id: string; aliveUntil: number; draining: number; name: Generated<string>; version: Generated<string> };
  /** Sealed: tenants that were added at run time, by id, and Talon's API keys, by tenant and namespace. */
  secrets: { kind: "tenant" | "talon_key"; key: string; sealed: string };
  tokens: { id: string; name: string; hash: string; scope: string; tenant: string | null; createdAt: number };
  audit: { id: Generated<number>; at: number; actor: string; tenant: string | null; action: string; target: string };
  /** `day` counts UTC days since 1970. */
  usage: {
    day: number;
    binding: BindingId;
    received: number;
    turns: number;
    sent: number;
    tokens: Generated<number>;
    /** How many turns had a model that did not say how many tokens it used. */
    unreported: Generated<number>;
  };
  /** The same tokens by person and agent. Unlike `usage`, it goes when the person is erased. */
  tokenUsage: { binding: BindingId; day: number; subject: Subject; agent: string; tokens: number };
  /** The registry, when it lives in PostgreSQL. */
  registry: { kind: string; key: string; value: string };
}

/** `new_chats:` is followed by a line. Its subject is a person who has a place on that day, or empty for the total. */
export type CounterName = "turns" | "reminder_turns" | "tokens" | `new_chats:${string}`;

/**
 * An account under one registration. Everything else hangs on a binding, and moving the account makes a new one,
 * so a query for one binding cannot show what was written for another tenant or namespace.
 */
export interface BindingsTable {
  id: Generated<BindingId>;
  accountId: string;
  provider: string;
  tenant: string;
  registrationId: string;
  /** Its entry in the registry; null for an account from the config file. */
  record: string | null;
  identity: string | null;
  disabled: Generated<number>;
  createdAt: number;
  /** After a transfer, what is dated earlier belongs to the old owner. */
  notBefore: Generated<number>;
  /** After any change of owner, the provider's history before this time is not ours to quote. */
  historyFrom: number;
  linesSeenAt: number;
  /** A hash of the settings by which its DMs were last joined into conversations. */
  joinedBy: string | null;
  retiredAt: number | null;
  holder: string | null;
  lease: string | null;
  health: string | null;
}

export type Direction = "in" | "out";

export const MESSAGE_STATES = [
  "queued",
  /** Starts no turn, and rides along with the chat's next one. */
  "context",
  /** From a stranger, kept until the owner decides. */
  "held",
  "forwarded",
  /** Went to Talon as part of its `parent`. */
  "merged",
  "skipped",
  "sent",
  "delivered",
  "read",
  /** Dropped by the policy, and never sent later. */
  "withheld",
  "dead",
  "rejected",
  /** A call of another server's tool that waits for approval, or has been approved and is being made. */
  "pending",
  "called",
] as const;

export type MessageState = (typeof MESSAGE_STATES)[number];

/** Whom a message is from. The policy goes by it. */
export type Origin = "person" | "agent" | "schedule" | "operator" | "system";

/** Why a queued message waits. */
export type HoldReason =
  | "review"
  | "paused"
  | "quiet_hours"
  | "catching_up"
  | "turns_per_day"
  | "paced"
  | "rate_limited"
  | "session_busy"
  | "route"
  | "tokens_per_day"
  | "account_tokens_per_day"
  | "new_chats_per_day";

/** The queues. A row is a piece of work, and what was said is in `entries`. */
export interface MessagesTable {
  id: Generated<MessageId>;
  /** Within which `key` is unique: the binding for a message, the tenant and provider for a delivery. */
  scope: string;
  key: string;
  direction: Direction;
  /** Null for a delivery that was rejected. */
  binding: BindingId | null;
  chat: ChatId;
  kind: string;
  origin: Origin;
  subject: Subject;
  /** Who wrote an incoming one. */
  sender: string | null;
  fingerprint: string | null;
  state: MessageState;
  /** The name of the phase in `progress`. */
  phase: string | null;
  hold: HoldReason | null;
  /** When its wait ends. */
  dueAt: number | null;
  /** How often in a row the process ended with it in hand. */
  crashes: Generated<number>;
  /** Its text is gone. */
  wiped: Generated<number>;
  /** For people to read. A provider can give any. */
  reason: string | null;
  detail: string | null;
  /** A chat's queue is ordered by this, then by id. */
  position: number;
  /** Counts updates, so that one made from an outdated read is noticed. */
  revision: Generated<number>;
  parent: MessageId | null;
  createdAt: number;
  /** Its age is counted from here: when it was written, or last replayed. */
  freshAt: number;
  finishedAt: number | null;
  body: string;
  progress: string | null;
  journey: string;
}

export type BubbleStatus = "sent" | "delivered" | "read" | "failed";
export type Author = "person" | "agent" | "operator" | "owner" | "system";

/** The record: one row for each thing that was said in an admitted chat. */
export interface EntriesTable {
  id: Generated<EntryId>;
  binding: BindingId;
  chat: ChatId;
  /** The work behind it, until that is pruned. */
  message: MessageId | null;
  /** Its place among the bubbles of a reply. */
  part: number;
  kind: string;
  author: Author;
  sender: string;
  /** The provider's id for it. */
  guid: string | null;
  /** The GUID of what it answers or reacts to. */
  target: string | null;
  text: string;
  /** What a search finds it by. */
  terms: string;
  extras: string | null;
  at: number;
  /** Null while its message says what became of it. */
  state: string | null;
  reason: string | null;
  /** When to ask the provider for a receipt next. */
  checkAt: number | null;
}

/** A chat as the provider has it. A conversation has several when its id changes, or with `joinDms`. */
export interface ChatsTable {
  binding: BindingId;
  id: ChatId;
  conversation: ConversationId;
  type: "dm" | "group";
  name: string | null;
  subject: Subject;
  /** The hash of `subject`, by which `contactFlags` knows it. */
  person: string;
  /** The chat as its provider last described it. */
  details: string | null;
  /** When they last wrote. Zero for a chat in which only we have. */
  activeAt: number;
  /** When anything last happened in it, but for the agent's answers. At zero it is not listed. */
  lastAt: number;
}

export type Mode = "agent" | "review";

/** Who is in charge. It is the same in all of a person's conversations on one account. */
export interface Control {
  /** Null for the account's own. */
  mode: Mode | null;
  pausedFor: "operator" | "loop" | null;
  /** Why a person has the chat. It has ended once `takeoverUntil` has passed. */
  takeover: "operator" | "hand_off" | "owner" | null;
  takeoverUntil: number | null;
  /** What the agent queues up to this time still goes, since that turn handed the chat off, or the owner asked for it. */
  partingUntil: number | null;
}

/** What the agent knows as one exchange with a person or a group. */
export interface ConversationsTable extends Control {
  id: Generated<ConversationId>;
  binding: BindingId;
  /** The id by which Talon knows it, and finds its Session. It is that of the chat in which the first turn began. */
  talonId: ChatId | null;
  /** Talon keeps a Session for each thread, so setting this moves the conversation away from one that is broken. */
  thread: string | null;
  /** When it last moved to a fresh Session, whose first turn needs a recap. */
  restartedAt: number | null;
  /** What took its latest turn. Null for a Session. */
  consumer: Exclude<ConsumerKind, "session"> | null;
  /** The member of staff who has it. */
  assignee: string | null;
  /** One of its turns may be `waiting`. */
  awaitsAnswer: Generated<number>;
  /** Since when `joinDms` has kept its chats together. */
  joinedAt: number | null;
  chatCount: number;
  /** Something has come over iMessage, where a sender cannot be forged. */
  authenticated: Generated<number>;
  /** Until this time, an answer is being stopped. */
  stoppingUntil: number | null;
  /** The agent is told nothing from before this time. */
  forgottenAt: number | null;
  /** The ids of the Sessions that were last deleted, whose turns may still answer. */
  forgotten: string | null;
  /** Counts the changes that the policy must see, so that a decision made before one is not acted on. */
  version: Generated<number>;
}

/** Who asked for an opt-out. What the person asked for themselves is harder to undo. */
export const OPTED_OUT = { byPerson: 1, byStaff: 2 } as const;

/** What must outlast retention and erasure, so it holds no address. */
export interface ContactFlagsTable {
  binding: BindingId;
  /** A hash of the address. */
  person: string;
  /** One of `OPTED_OUT`, or zero. */
  optedOut: number | null;
  /** `blocked`, for someone who was when they were erased. */
  decision: SenderDecision | null;
  /** What they wrote up to this time is not read in again. */
  erasedAt: number | null;
  /** The target that `SetRoute` gave them. */
  route: string | null;
}

export interface SchedulesTable {
  id: Generated<ScheduleId>;
  binding: BindingId;
  chat: ChatId;
  subject: Subject;
  /** Unique in the binding. What it fires is keyed by it too. */
  key: string;
  /** Who asked for it. */
  origin: Origin;
  /** For the agent's reminder: whose turn it was set in. */
  setBy: Subject | null;
  /** Of the request that made it, so that its key cannot be used for another. */
  fingerprint: string | null;
  content: string;
  /** A cron pattern, for one that repeats. */
  every: string | null;
  timeZone: string;
  /** Null once it has fired for the last time, or was cancelled. */
  dueAt: number | null;
  endedAt: number | null;
  createdAt: number;
}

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
  /** Null for a consumer that is no Session, and once the Session has been deleted. */
  session: string | null;
  continuity: string;
  replyMode: string;
  /** The last message of the Session's transcript that is accounted for. */
  checkpoint: string | null;
  startedAt: number;
  /** When to look at it next. */
  checkAt: number | null;
}

export type SenderDecision = "waiting" | "allowed" | "blocked";

export interface SendersTable {
  binding: BindingId;
  /** An address, or a group's chat GUID as it was first seen. */
  subject: string;
  key: Subject;
  name: string | null;
  decision: SenderDecision;
  messages: number;
  lastAt: number;
}

/** What other programs are told, by webhook and by `ListEvents`. */
export interface EventsTable {
  id: Generated<number>;
  /** Its place in the order in which events are listed. It is given after the commit: see `numberEvents`. */
  position: number | null;
  binding: BindingId;
  chat: ChatId;
  subject: Subject;
  sender: string | null;
  type: string;
  message: MessageId | null;
  /** The stored key of the message that it is about, or for what a person wrote, of the `Send` that they answer. */
  key: string | null;
  text: string | null;
  /** The rest of its data. */
  data: string | null;
  at: number;
}

/** An event that a webhook has not taken yet. */
export interface WebhookDeliveriesTable {
  id: Generated<number>;
  binding: BindingId;
  /** A hash of the webhook's URL. */
  webhook: string;
  /** The events of one subject are delivered in order. */
  subject: Subject;
  event: number;
  attempts: Generated<number>;
  /** Null once it has been given up. */
  dueAt: number | null;
  /** When it was stored, or last replayed. */
  freshAt: number;
  error: string | null;
}
