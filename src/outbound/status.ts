import { isInDoubt, type OutboxRow } from "./plan.js";

export const RATE_LIMITED = "rate_limited";
export const PACED = "paced";
export const QUIET_HOURS = "quiet_hours";
/** When this many replies in a row fail, it is not their recipients. */
export const FAILING_REPLIES = 3;

export type DeliveryStatus = "accepted" | "rate_limited" | "sent" | "delivered" | "read" | "undeliverable" | "unknown";

/** What Talon is told of a delivery. */
export function deliveryStatus(row: OutboxRow): DeliveryStatus {
  const { state, reason } = row;
  if (state === "queued") return reason === RATE_LIMITED ? "rate_limited" : "accepted";
  if (state === "sent" || state === "delivered" || state === "read") return state;
  return isInDoubt(row) || reason === "restored" ? "unknown" : "undeliverable";
}
