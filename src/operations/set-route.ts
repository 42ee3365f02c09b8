import type { Target } from "../config/routes.js";
import { targetId } from "../config/routes.js";
import { addressesOf } from "../conversations/chat-id.js";
import { applyPolicy } from "../conversations/control.js";
import type { Conversation } from "../conversations/conversation.js";
import { saveFlags } from "../store/contact-flags.js";
import { defineOperation } from "./operation.js";

/** It holds at each of the person's addresses, whether they have written yet or not. Without a target, the config counts again. */
export const setRoute = defineOperation(
  "operate",
  async (tx, conversation: Conversation, target: Target | undefined) => {
    const { binding, settings, subject } = conversation;
    const subjects = addressesOf(settings, subject);
    for (const each of subjects) await saveFlags(tx, binding.id, each, { route: target ? targetId(target) : null });
    await applyPolicy(tx, conversation, subjects);
    tx.emit({ type: "route.changed", binding: binding.id });
  },
);
