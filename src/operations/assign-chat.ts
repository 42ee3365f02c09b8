import type { Conversation } from "../conversations/conversation.js";
import { updateConversation } from "../store/conversations.js";
import { defineOperation } from "./operation.js";

/** An empty name unassigns the chat. */
export const assignChat = defineOperation("operate", (tx, { id }: Conversation, assignee: string) =>
  updateConversation(tx, id, { assignee: assignee || null }),
);
