/** What a transaction can announce. Subscribers hear of it only if the transaction commits. */

import type { BindingId, ChatId, MessageId } from "./ids.js";
import type { Sql } from "./sql.js";
import type { Direction } from "./tables.js";

export type Event = { binding: BindingId } & (
  | { type: "message.queued"; direction: Direction; chat: ChatId; isAwaited?: boolean }
  | { type: "message.dead"; direction: Direction; reason: string }
  /** Something that the policy reads has changed, or a message has left the chat's queue. */
  | { type: "chat.changed"; chat: ChatId }
  | { type: "chat.paused" | "chat.handed_off" | "route.changed" | "schedule.added" | "turn.started" }
  | { type: "turn.failed"; message: MessageId }
  | { type: "tokens.low" | "tokens.spent" }
);

export interface Subscriber {
  /** Runs inside the transaction, for what must outlast a crash. */
  store?(tx: Sql, events: Event[]): Promise<void>;
  committed(events: Event[]): void;
}

/** A transaction of the journal. */
export interface Tx extends Sql {
  emit(event: Event): void;
}
