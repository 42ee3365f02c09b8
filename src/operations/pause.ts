import { changeControl } from "../conversations/control.js";
import type { Conversation } from "../conversations/conversation.js";
import { defineOperation } from "./operation.js";

export const setPaused = defineOperation("operate", (tx, conversation: Conversation, isPaused: boolean) =>
  changeControl(tx, conversation, { pausedFor: isPaused ? "operator" : null }),
);

export const pauseForLoop = defineOperation("chat", async (tx, conversation: Conversation) => {
  await changeControl(tx, conversation, { pausedFor: "loop" });
  tx.emit({ type: "chat.paused", binding: conversation.binding.id });
});
