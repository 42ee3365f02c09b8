import type { Received } from "../conversations/inbox.js";
import type { ObjectRefJson } from "../gen/talon/data/data_pb.js";
import type { Chat } from "../provider/changes.js";
import type { ChatId } from "../store/ids.js";
import { getMessage, type Stored } from "../store/messages.js";
import type { Sql } from "../store/sql.js";
import type { TurnPhase } from "./phase.js";

/** What Talon gets for a message and those merged into it. Its content is fixed before the first call. */
export interface TurnContent {
  text: string;
  attachments: ObjectRefJson[];
  senderName?: string;
  /** The name in its event ids, which must outlast a rename of the account. */
  accountId: string;
  /** The chat by which Talon knows the conversation, if that is another of its chats. */
  joinedTo?: { chat: Chat; sender: string };
  /** It begins with a recap. */
  recaps?: boolean;
  madeAt: number;
  phase: TurnPhase;
}

export type InboxRow = Stored<Received, TurnContent>;

/** The head of a chat's queue, once its turn is fixed. */
export type TurnRow = InboxRow & { progress: TurnContent };

export function hasTurn(row: InboxRow): row is TurnRow {
  return row.progress !== null;
}

/** The message that a message was merged into, or else itself. */
export async function headOfTurn(sql: Sql, row: Stored | undefined): Promise<InboxRow | undefined> {
  return row?.parent ? getMessage(sql, row.parent) : (row as InboxRow | undefined);
}

export function hasPicture({ attachments }: Pick<TurnContent, "attachments">): boolean {
  return attachments.some(({ key, mediaType }) => key && mediaType?.startsWith("image/"));
}

/** The id by which Talon knows a turn's conversation. */
export function talonChatOf({ chat, progress }: InboxRow): ChatId {
  return progress?.joinedTo?.chat.id ?? chat;
}
