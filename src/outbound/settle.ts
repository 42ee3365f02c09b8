/** Decides what to do about a send whose outcome is unknown. Sending blindly again is how people get two answers. */
import type { AccountContext } from "../accounts/context.js";
import type { DoubtfulSend, Finding, NotSent, Sent } from "../provider/sending.js";
import { latestGuids } from "../store/bubbles.js";
import { SECOND } from "../support/time.js";
import type { PlannedBubble, Tries } from "./outbox.js";

/** A file can take a provider this many times longer than a text. */
const FILE_PATIENCE = 7;
const LONGEST_LOOK_INTERVAL_MS = 5 * SECOND;

export interface SendAgain {
  outcome: "send_again";
  /** Whether the provider still knows the key, so that this cannot send it twice. */
  keyed: boolean;
  doubt: DoubtfulSend;
}

export type Verdict =
  | Sent
  | NotSent
  | SendAgain
  | { outcome: "look_again"; waitMs: number }
  | { outcome: "provider_down" }
  | { outcome: "give_up"; detail: string };

export function settleWindowMs({ settings }: AccountContext, bubble: PlannedBubble): number {
  return settings.sendSettleMs * (bubble.file ? FILE_PATIENCE : 1);
}

export async function settle(
  context: AccountContext,
  send: {
    key: string;
    chatId: string;
    bubble: PlannedBubble;
    memo: string | undefined;
    doubt: NonNullable<Tries["doubt"]>;
  },
): Promise<Verdict> {
  const { binding, connection, settings, sql, timings } = context;
  const { key, chatId, bubble, memo, doubt } = send;
  const earlierGuids = await latestGuids(sql, { binding: binding.id, chat: chatId });
  const { text, file } = bubble;
  const doubtful = { key, chatId, memo, text, fileName: file?.name, startedAt: doubt.since, earlierGuids };
  // Taken first: only a look that began after the window closed shows that the send is absent.
  const lookedAt = Date.now();
  let finding: Finding;
  try {
    finding = await connection.settle(doubtful);
  } catch {
    return lookedAt - doubt.since > settings.maxAgeMs
      ? { outcome: "give_up", detail: "The provider stayed out of reach, so its history could not be read." }
      : { outcome: "provider_down" };
  }
  if (finding.outcome === "sent" || finding.outcome === "failed") return finding;
  if (lookedAt - doubt.since < (connection.keyLifetimeMs ?? 0))
    return { outcome: "send_again", keyed: true, doubt: doubtful };

  const waited = lookedAt - doubt.lastAt;
  const left = settleWindowMs(context, bubble) - waited;
  if (left > 0) {
    return {
      outcome: "look_again",
      waitMs: Math.min(left, Math.max(waited / 4, timings.retryBaseMs), LONGEST_LOOK_INTERVAL_MS),
    };
  }
  if (finding.outcome === "unsure")
    return { outcome: "give_up", detail: "The provider's history cannot say whether it was sent." };
  if (doubt.unkeyed > 1)
    return { outcome: "give_up", detail: "It was sent twice with no answer, and is not in the provider's history." };
  return { outcome: "send_again", keyed: false, doubt: doubtful };
}
