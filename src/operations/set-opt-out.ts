import { OPT_IN_CONFIRMATION } from "../config/schema.js";
import { addressesOf } from "../conversations/chat-id.js";
import { applyPolicy } from "../conversations/control.js";
import type { Conversation } from "../conversations/conversation.js";
import { sendNotice } from "../conversations/notices.js";
import { saveFlags } from "../store/contact-flags.js";
import { endSchedules } from "../store/schedules.js";
import { defineOperation } from "./operation.js";

/** It holds at each of the person's addresses. `confirmWith` is the key of the text that tells them. */
export const setOptOut = defineOperation(
  "chat",
  async (tx, conversation: Conversation, { optedOut, confirmWith }: { optedOut: boolean; confirmWith?: string }) => {
    const { binding, settings, subject } = conversation;
    const addresses = addressesOf(settings, subject);
    for (const address of addresses) {
      await saveFlags(tx, binding.id, address, { optedOut: Number(optedOut) });
      if (optedOut) await endSchedules(tx, { binding: binding.id, subject: address });
    }
    await applyPolicy(tx, conversation, addresses);
    const text = optedOut ? settings.optOut?.confirmation : (settings.optOut?.optInConfirmation ?? OPT_IN_CONFIRMATION);
    if (confirmWith)
      await sendNotice(
        tx,
        { ...conversation, optedOut: Number(optedOut) },
        { key: confirmWith, text, confirmsOptOut: optedOut },
      );
  },
);
