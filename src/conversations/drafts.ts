/** In `review`, what the agent would send waits in the outbox for a person's word. */

import { entryOf } from "../store/entries.js";
import { type Stored, updateMessage } from "../store/messages.js";
import { DRAFT } from "../store/queues.js";
import { pageEntries } from "../store/search.js";
import type { Sql } from "../store/sql.js";
import { UserError } from "../support/errors.js";
import type { Conversation } from "./conversation.js";
import { chatsIn } from "./joining.js";
import { enqueue, type Reply } from "./outbox.js";

export type DraftRow = Stored<Reply>;

/** The reason of a draft in whose place the operator's own words went. */
export const REWRITTEN = "rewritten";
export const DISCARDED = "discarded";
const LOOKED_AT = 20;

export function isDraft({ state, reason }: Stored): boolean {
  return state === "queued" && reason === DRAFT;
}

export function keyOfRewrite({ key }: Stored): string {
  return `${key}:${REWRITTEN}`;
}

export async function approve(tx: Sql, draft: DraftRow): Promise<void> {
  await updateMessage(tx, draft, {
    reason: "approved",
    body: { ...draft.body, passesAs: "operator" },
    freshAt: Date.now(),
  });
}

export async function discardDraft(tx: Sql, draft: DraftRow): Promise<void> {
  await updateMessage(tx, draft, { state: "withheld", reason: DISCARDED, detail: "The operator discarded the draft." });
}

/** The record keeps both: what the agent wrote, and what was sent. Its files go with the new words. */
export async function rewrite(tx: Sql, conversation: Conversation, draft: DraftRow, text: string): Promise<void> {
  const { action, files, replyTo, effect } = draft.body;
  if (action) throw new UserError("That draft is no text, so it can only be approved or discarded.");
  if (draft.phase?.startsWith("in_") || (await entryOf(tx, draft.id))?.state)
    throw new UserError("A part of that draft may have gone, so it can only be approved or discarded.", {
      kind: "wrong_state",
    });
  await updateMessage(tx, draft, {
    state: "withheld",
    reason: REWRITTEN,
    detail: "The operator sent other words in its place.",
    body: { ...draft.body, files: [] },
  });
  await enqueue(tx, conversation, "operator", { key: keyOfRewrite(draft), text, files, replyTo, effect });
}

/** Whether a person has written since, or the agent has answered again. */
export async function isOvertaken(sql: Sql, conversation: Conversation, draft: DraftRow): Promise<boolean> {
  const entries = await pageEntries(sql, {
    binding: conversation.binding.id,
    chats: await chatsIn(sql, conversation),
    limit: LOOKED_AT,
  });
  return entries.some(({ kind, author, message, state, reason }) => {
    if (kind !== "text" || !message) return false;
    // A text that came during the turn is older than the draft, and still waits for its own.
    if (message < draft.id) return author === "person" && state === "queued";
    return (
      message > draft.id &&
      author !== "system" &&
      (author !== "agent" || Boolean(draft.body.session)) &&
      reason !== DISCARDED
    );
  });
}
