import type { AccountSettings } from "../config/account.js";
import { type Stored, updateMessage } from "../store/messages.js";
import { type Cause, explain } from "../support/errors.js";
import type { AccountContext } from "./context.js";

export const EXPIRED: Cause = {
  reason: "expired",
  detail: "It waited for longer than maxAgeMs. Retry it to send it all the same.",
};

export function isExpired({ freshAt }: Stored, { maxAgeMs }: AccountSettings): boolean {
  return Date.now() - freshAt > maxAgeMs;
}

/** Makes a message a dead letter and tells the operator. Its chat moves on. */
export async function deadLetter<Body, Progress>(
  { monitor, writeWithRetry, settings }: AccountContext,
  message: Stored<Body, Progress>,
  cause: Cause & { progress?: NoInfer<Progress> },
): Promise<"more"> {
  const { reason, progress = message.progress } = cause;
  await writeWithRetry((tx) => updateMessage(tx, message, { state: "dead", reason, detail: explain(cause), progress }));
  monitor.deadLetters(settings.id, { direction: message.direction, reason });
  return "more";
}
