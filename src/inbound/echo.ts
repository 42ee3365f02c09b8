import type { AccountContext } from "../accounts/context.js";
import { normaliseAddress } from "../provider/address.js";
import type { Chat, Message } from "../provider/changes.js";
import type { Tx } from "../store/events.js";
import { bubbleUnderWay, wasSent } from "../store/sent-entries.js";
import { SECOND } from "../support/time.js";

export const ECHO_WINDOW_MS = 10 * SECOND;
/** Someone else may well write "ok" just after we did. */
const SHORTEST_FOREIGN_ECHO = 20;

export function isOwnAddress({ ownAddresses }: AccountContext, chat: Chat, address: string): boolean {
  return [chat.ownAddress, ...ownAddresses].some((own) => own && normaliseAddress(own) === normaliseAddress(address));
}

/** When the owner texts the account's own address, each of our replies comes back as incoming. */
export async function isEcho(tx: Tx, context: AccountContext, { chat, sender, text, at }: Message): Promise<boolean> {
  const fromOurselves = isOwnAddress(context, chat, sender);
  if (!fromOurselves && [...text].length < SHORTEST_FOREIGN_ECHO) return false;
  const words = { binding: context.binding.id, chat: chat.id, text: text.trim() };
  // An echo can arrive before the provider answers.
  const underWay = await bubbleUnderWay(tx, words);
  if (underWay?.kind === "text" && underWay.text === words.text) return true;
  return wasSent(tx, { ...words, from: at - ECHO_WINDOW_MS, to: at + ECHO_WINDOW_MS });
}
