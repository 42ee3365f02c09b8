import type { AccountSettings } from "../config/account.js";
import { type Stored, updateMessage } from "../store/messages.js";
import type { AccountContext } from "./context.js";

export const EXPIRED = {
  reason: "expired",
  detail: "It waited for longer than maxAgeMs. Retry it to send it all the same.",
};

export function isExpired({ freshAt }: Stored, { maxAgeMs }: AccountSettings): boolean {
  return Date.now() - freshAt > maxAgeMs;
}

/** Makes a message a dead letter and tells the operator. Its chat moves on. */
export async function bury<Body, Progress>(
  { monitor, record, settings }: AccountContext,
  message: Stored<Body, Progress>,
  cause: { reason: string; detail: string; remedy?: string; progress?: NoInfer<Progress> },
): Promise<"more"> {
  const { reason, remedy, progress = message.progress } = cause;
  const detail = remedy ? `${cause.detail} ${remedy}` : cause.detail;
  await record((tx) => updateMessage(tx, message, { state: "dead", reason, detail, progress }));
  monitor.deadLetters(settings.id, { direction: message.direction, reason });
  return "more";
}
