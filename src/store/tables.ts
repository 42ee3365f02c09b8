import type { Generated } from "kysely";

/** The journal's tables. Times are epoch milliseconds, flags are 0 or 1, and JSON is kept as text. */
export interface Tables {
  meta: { key: string; value: string };
  bindings: BindingsTable;
  cursors: { binding: number; line: string; cursor: string | null; since: number };
  messages: MessagesTable;
  bubbles: BubblesTable;
  chats: ChatsTable;
  sessions: SessionsTable;
  senders: SendersTable;
  files: { token: string; name: string; mediaType: string; bytes: number; expiresAt: number };
  fileChunks: { token: string; part: number; data: Uint8Array };
  replicas: { id: string; aliveUntil: number; draining: number };
  /** The registry, when it lives in PostgreSQL. */
  registry: { kind: string; key: string; value: string };
}

/**
 * An account under one owner. Everything else hangs on a binding, and a change of owner makes a new
 * one, so no query can show one owner what was written for another.
 */
export interface BindingsTable {
  id: Generated<number>;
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
  "dead",
  "rejected",
] as const;

export type MessageState = (typeof MESSAGE_STATES)[number];

export interface MessagesTable {
  id: Generated<number>;
  /** Within which `key` is unique: the binding for a message, the tenant and provider for a delivery. */
  scope: string;
  key: string;
  direction: Direction;
  /** Null for a delivery that was rejected. */
  binding: number | null;
  chat: string;
  state: MessageState;
  reason: string | null;
  detail: string | null;
  /** A chat's queue is ordered by this, then by id. */
  position: number;
  /** Counts updates, so that one made from an outdated read is noticed. */
  revision: Generated<number>;
  parent: number | null;
  createdAt: number;
  /** Its age is counted from here: when it was written, or last replayed. */
  freshAt: number;
  finishedAt: number | null;
  body: string;
  progress: string | null;
  journey: string;
}

export type BubbleStatus = "sent" | "delivered" | "read" | "failed";

export interface BubblesTable {
  message: number;
  part: number;
  binding: number;
  chat: string;
  text: string;
  guid: string | null;
  status: BubbleStatus;
  sentAt: number;
  /** When to ask the provider for a receipt next. */
  checkAt: number | null;
}

export interface ChatsTable {
  binding: number;
  id: string;
  type: string;
  name: string | null;
  /** In a DM, the other person. */
  peer: string | null;
  /** Set to get past a conversation that is wedged in Talon. */
  thread: string | null;
  paused: string | null;
  activeAt: number;
}

/** A Talon Session that we wrote to, and how much of its transcript is accounted for. */
export interface SessionsTable {
  binding: number;
  id: string;
  chat: string;
  namespace: string;
  agent: string;
  continuity: string;
  replyMode: string;
  firstEvent: string;
  lastEvent: string;
  /** The last transcript message that is accounted for. */
  checkpoint: string | null;
  writtenAt: number;
  /** When to read the transcript next; null when no answer is awaited. */
  checkAt: number | null;
}

export type Decision = "waiting" | "allowed" | "blocked";

export interface SendersTable {
  binding: number;
  /** An address, or a group's chat GUID. */
  subject: string;
  name: string | null;
  decision: Decision;
  messages: number;
  lastAt: number;
}
