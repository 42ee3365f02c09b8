/** The one way into the outbox. What happens next is in `outbound`: plan → gate → pace → send (with settle) → receipts. */

import type { Action, Effect } from "../provider/sending.js";
import type { RegistrationKey } from "../store/bindings.js";
import { touchChat } from "../store/chats.js";
import { addEntry, type NewEntry } from "../store/entries.js";
import type { BindingId, ChatId, MessageId, Subject } from "../store/ids.js";
import { insertMessage, type NewMessage, updateMessage } from "../store/messages.js";
import { waitingWith } from "../store/queues.js";
import { saveMode } from "../store/rules.js";
import type { Sql } from "../store/sql.js";
import type { Author, Origin } from "../store/tables.js";
import { refusal } from "../support/errors.js";
import type { SessionRef } from "../talon/transcript.js";
import { isSilence, modelText } from "../text/model-text.js";
import { type Conversation, rulesOf, standingFrom } from "./conversation.js";
import { causeOf, gate, type Standing, type Voice } from "./gate.js";

export interface ReplyFile {
  name: string;
  mediaType: string;
  /** In Talon's object store. Empty when the file is somewhere else. */
  key: string;
  url?: string;
  contentEncoding?: string;
  /** The token under which the journal keeps it. */
  stored?: string;
  voiceNote?: boolean;
}

/** What is to be sent, but for its words: those are in the record, so that a row stays small however long they are. */
export interface Reply {
  registrationId: string;
  files: ReplyFile[];
  replyTo?: string;
  effect?: Effect;
  /** In place of bubbles. */
  action?: Action;
  /** The Session whose transcript holds it, under the delivery's id, and the id by which Talon knows its chat. */
  session?: SessionRef & { chat?: ChatId };
  /** The gate takes it for this, as it does an approved draft for the operator's. */
  passesAs?: Voice;
  /** It is no Markdown. */
  asItIs?: boolean;
  /** Nobody asked for it, so it waits for the end of quiet hours. */
  unasked?: boolean;
  /** When a schedule wanted it to go. */
  wantedAt?: number;
  /** Set when it is a model's failure, which the person is spared. */
  modelError?: string;
}

export interface Outgoing
  extends Partial<Omit<Reply, "registrationId">>,
    Pick<NewMessage<never>, "reason" | "position" | "freshAt"> {
  /** The same key is never queued twice. */
  key: string;
  /** Markdown. */
  text?: string;
  /** It is what a turn of the agent ends with. */
  endsTurn?: boolean;
}

export type OutboundOrigin = Exclude<Origin, "person">;

export function outboxScope({ tenant, provider }: Omit<RegistrationKey, "registrationId">): string {
  return `out:${tenant}/${provider}`;
}

export const FORGOTTEN = { reason: "forgotten", detail: "The conversation was started afresh." };

const AUTHORS: Record<OutboundOrigin, Author> = {
  agent: "agent",
  schedule: "system",
  operator: "operator",
  system: "system",
};

/** Gives the new row's id, or undefined for a repeat. Throws if the gate refuses. Wake the chat once it is committed. */
export async function enqueue(
  tx: Sql,
  conversation: Conversation,
  origin: OutboundOrigin,
  outgoing: Outgoing,
): Promise<MessageId | undefined> {
  const { binding, chat, subject } = conversation;
  const { key, text: written = "", reason, position, freshAt, endsTurn, ...content } = outgoing;
  const isSilent = origin === "agent" && isSilence(written);
  const text = isSilent ? "" : origin === "agent" ? modelText(written) : written;
  const rules = await rulesOf(tx, conversation);
  const isForgotten = content.session && rules.forgotten?.split(" ").includes(content.session.id);
  const standing = isForgotten
    ? "stopped"
    : standingFrom(rules, conversation.settings, origin === "agent" ? { queuedAt: Date.now() } : {});
  const verdict = gate(standing, content.passesAs ?? origin);
  if (verdict === "refuse") throw refusal(causeOf(standing), "wrong_state");

  const body: Reply = { ...content, files: content.files ?? [], registrationId: binding.registrationId };
  const saysNothing = isSilent && body.files.length === 0;
  const id = await insertMessage(tx, {
    scope: outboxScope(binding),
    key,
    direction: "out",
    binding: binding.id,
    chat,
    subject,
    origin,
    position,
    freshAt,
    body,
    kind: body.action ? "action" : "reply",
    state: verdict === "withhold" ? "withheld" : "queued",
    ...(verdict === "pass" ? { reason } : isForgotten ? FORGOTTEN : causeOf(standing)),
    ...(saysNothing && { state: "skipped", reason: "silent", detail: "The agent chose to say nothing." }),
  });
  if (id && !saysNothing)
    await addEntry(tx, {
      binding: binding.id,
      chat,
      message: id,
      author: AUTHORS[origin],
      at: Date.now(),
      ...entryFor(body, text),
    });
  if (id && (origin !== "agent" || verdict === "draft" || content.unasked))
    await touchChat(tx, { binding: binding.id, id: chat, subject });
  if (id && endsTurn && (rules.partingUntil ?? 0) > Date.now())
    await saveMode(tx, binding.id, chat, { partingUntil: Date.now() });
  return id;
}

/**
 * Ends what the gate now withholds from a person or a group, so that it is not sent if the gate opens before its lane
 * has looked. One that is in doubt is left to that lane, which must find out whether it went.
 */
export async function withholdQueued(
  tx: Sql,
  binding: BindingId,
  subjects: Subject[],
  standing: Standing,
): Promise<void> {
  for (const row of await waitingWith<Reply, unknown>(tx, { binding, state: "queued", direction: "out" }, subjects)) {
    const isStopped = ["withhold", "refuse"].includes(gate(standing, row.body.passesAs ?? row.origin));
    if (isStopped && !row.phase?.startsWith("in_"))
      await updateMessage(tx, row, { state: "withheld", ...causeOf(standing) });
  }
}

function entryFor(
  { action, files, replyTo }: Reply,
  text: string,
): Pick<NewEntry, "kind" | "text" | "target" | "extras"> {
  const extras = files.length > 0 ? { files: files.map(({ name, voiceNote }) => ({ name, voiceNote })) } : {};
  // No database keeps a NUL.
  if (!action) return { kind: "text", text: text.replaceAll("\0", ""), target: replyTo, extras };
  switch (action.type) {
    case "react":
      return {
        kind: "reaction",
        text: action.reaction,
        target: action.target,
        extras: { removed: action.remove || undefined },
      };
    case "poll":
      return { kind: "poll", text: [action.question, ...action.options].join("\n") };
    default:
      return { kind: action.type, text: action.type === "edit" ? action.text : "", target: action.target };
  }
}
