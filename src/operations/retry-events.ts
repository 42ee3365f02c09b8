import type { Webhook } from "../config/webhooks.js";
import { takes, webhookId } from "../events/publish.js";
import type { Binding } from "../store/bindings.js";
import { type Delivery, deleteDelivery, insertDelivery, updateDelivery } from "../store/webhook-deliveries.js";
import { defineOperation } from "./operation.js";

/** Tries these again now. One whose webhook has left the config goes to those that are there. Gives how many will go. */
export const retryEvents = defineOperation(
  "operate",
  async (tx, { binding }: { binding: Binding }, webhooks: Webhook[], deliveries: (Delivery & { type: string })[]) => {
    let count = 0;
    for (const delivery of deliveries) {
      const freshAt = Date.now();
      if (webhooks.some((each) => webhookId(each) === delivery.webhook)) {
        await updateDelivery(tx, delivery.id, { attempts: 0, freshAt, dueAt: freshAt });
        count++;
        continue;
      }
      await deleteDelivery(tx, delivery.id);
      for (const webhook of webhooks.filter((each) => takes(each, delivery.type))) {
        await insertDelivery(tx, { ...delivery, webhook: webhookId(webhook), freshAt });
        count++;
      }
    }
    tx.emit({ type: "webhooks.due", binding: binding.id });
    return count;
  },
);
