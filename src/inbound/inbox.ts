/**
 * The way in, in order: pull → admit → merge → describe (with attach) → forward (with confirm).
 * This file has the rows that they share.
 */
import type { ObjectRefJson } from "../gen/talon/data/data_pb.js";
import type { Incoming } from "../provider/changes.js";
import { findMessage, inboxScope, type Stored } from "../store/messages.js";
import type { Sql } from "../store/sql.js";

export interface Received {
  change: Incoming;
  /** For an edit or an unsend: what the message said before. */
  before?: string;
}

/** What Talon gets for a message and those merged into it. Its content is fixed before the first call. */
export interface Turn {
  text: string;
  attachments: ObjectRefJson[];
  senderName?: string;
  /** The name in its event ids, which must outlast a rename of the account. */
  accountId?: string;
  /** Counts the ids that are used up. */
  generation: number;
  /** Whether this generation's id may have reached Talon before. */
  tried: boolean;
  /** The registration that it was last tried under. A new one has forgotten every id. */
  registeredAt: number;
  /** Talon may hold the message although its id is free. */
  unsure?: boolean;
  failures: number;
  /** Failures that were about this very message. */
  strikes: number;
  retryAt?: number;
}

export type InboxRow = Stored<Received, Turn>;

export function findReceived(sql: Sql, binding: number, guid: string): Promise<InboxRow | undefined> {
  return findMessage(sql, inboxScope(binding), guid);
}

export function textOf(row: InboxRow | undefined): string | undefined {
  const change = row?.body.change;
  return change && "text" in change ? change.text : undefined;
}

/** A dead letter's turn, ready to go again: under a new id, since Talon has used the old one up. */
export function replayedTurn(turn: Turn | null): Turn | null {
  return (
    turn && {
      ...turn,
      generation: turn.generation + 1,
      tried: false,
      unsure: false,
      failures: 0,
      strikes: 0,
      retryAt: undefined,
    }
  );
}
