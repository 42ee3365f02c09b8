/** The rows of the inbox. What happens to them is in `inbound`: pull → admit → merge → describe → forward. */

import type { Chat, Incoming } from "../provider/changes.js";
import { isGroupId } from "../provider/imessage.js";
import { getChat } from "../store/chats.js";
import type { BindingId, MessageId, Subject } from "../store/ids.js";
import { findMessage, inboxScope, insertMessage, type Stored, updateMessage } from "../store/messages.js";
import { waitingWith } from "../store/queues.js";
import type { Sql } from "../store/sql.js";
import { refusal } from "../support/errors.js";
import { type Conversation, detailsOf, standingOf } from "./conversation.js";
import { causeOf, gate } from "./gate.js";
import type { OutboundOrigin } from "./outbox.js";
import { recordIncoming } from "./record.js";

/** Starts a turn that no text of the person's did. */
export interface Prompt {
  kind: "prompt";
  id: string;
  chat: Chat;
  /** In a DM the person, so that it is routed as their texts are. */
  sender: string;
  at: number;
  text: string;
  /** Who asked for it. */
  by: OutboundOrigin;
}

export interface Received {
  change: Incoming | Prompt;
  /** For an edit or an unsend: what the message said before. */
  before?: string;
  /** It was edited or unsent after its turn was fixed. */
  revised?: boolean;
  /** Why a voice note has no words, by its attachment's id. */
  unheard?: Record<string, string>;
  /** The account's owner wrote it, from the account itself. */
  byOwner?: boolean;
  /** It is this command, whose part in Talon is still to be done. */
  command?: "new" | "stop";
  /** It mentions the account. */
  mentionsUs?: boolean;
  /** The event ids that earlier turns of this message have used up. */
  usedIds?: number;
}

export function findReceived<Turn = unknown>(
  sql: Sql,
  binding: BindingId,
  guid: string,
): Promise<Stored<Received, Turn> | undefined> {
  return findMessage(sql, inboxScope(binding), guid);
}

export function textOf({ change }: Received): string {
  return ("text" in change && change.text) || "";
}

/** That a message came is always kept. What was written is not, if its writer is not let in or its time is up. */
export function withoutContent<Change extends Received["change"]>(change: Change): Change {
  if (change.kind === "message") return { ...change, text: "", attachments: [], card: undefined, mentions: undefined };
  if (change.kind === "group") return { ...change, subject: undefined };
  return "text" in change ? { ...change, text: "" } : change;
}

/**
 * The one way to start a turn without a text from the person. Gives the new row's id, or undefined for a repeat of
 * the key. Throws if the gate refuses. Wake the chat once it is committed.
 */
export async function prompt(
  tx: Sql,
  conversation: Conversation,
  origin: OutboundOrigin,
  {
    key,
    note,
    by = origin,
    wantedAt = Date.now(),
  }: { key: string; note: string; by?: OutboundOrigin; wantedAt?: number },
): Promise<MessageId | undefined> {
  const { binding, chat: id, subject } = conversation;
  const standing = await standingOf(tx, conversation);
  if (gate(standing, origin) === "refuse") throw refusal(causeOf(standing), "wrong_state");

  const chat = detailsOf(await getChat(tx, binding.id, id))?.chat ?? {
    id,
    guid: id,
    type: isGroupId(id) ? "group" : "dm",
  };
  const change: Prompt = {
    kind: "prompt",
    id: key,
    chat,
    sender: chat.type === "dm" ? subject : "",
    at: wantedAt,
    text: note,
    by,
  };
  const row = {
    scope: inboxScope(binding.id),
    key,
    direction: "in",
    binding: binding.id,
    chat: id,
    subject,
    origin,
  } as const;
  const message = await insertMessage<Received>(tx, { ...row, kind: "prompt", state: "queued", body: { change } });
  if (message) await recordIncoming(tx, { binding: binding.id, message }, change);
  return message;
}

/** Sets aside the texts that have not begun to go to Talon. The record keeps them. */
export async function skipWaiting(
  tx: Sql,
  binding: BindingId,
  subjects: Subject[],
  { reason, before = Infinity }: { reason: string; before?: number },
): Promise<void> {
  for (const row of await waitingWith<Received, unknown>(tx, { binding, state: "queued", direction: "in" }, subjects)) {
    const isWaiting = subjects.includes(row.subject) && row.freshAt < before && !row.phase?.startsWith("in_");
    if (isWaiting && !row.body.command) await updateMessage(tx, row, { state: "skipped", reason });
  }
}
