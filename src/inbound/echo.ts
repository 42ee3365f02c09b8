import type { Account, ProviderSide } from "../accounts/context.js";
import { normaliseAddress } from "../provider/address.js";
import type { Message } from "../provider/changes.js";
import { bubbleUnderWay, type Entry, sentBetween } from "../store/entries.js";
import type { Sql } from "../store/sql.js";
import { SECOND } from "../support/time.js";

const WINDOW_MS = 10 * SECOND;
/** Someone else may well write "ok" just after we did. */
const SHORTEST_FOREIGN_ECHO = 20;

/** When the owner texts the account's own address, each of our replies comes back as incoming. */
export async function isEcho(
  tx: Sql,
  { binding, ownAddresses }: Account & ProviderSide,
  message: Message,
): Promise<boolean> {
  const { chat, sender, text, at } = message;
  const fromOurselves = [chat.ownAddress, ...ownAddresses].some((own) => own && normaliseAddress(own) === sender);
  if (!fromOurselves && [...text].length < SHORTEST_FOREIGN_ECHO) return false;
  const place = { binding: binding.id, chat: chat.id };
  const isIt = (bubble: Entry | undefined): boolean => bubble?.kind === "text" && bubble.text === text.trim();
  // An echo can arrive before the provider answers.
  return (
    isIt(await bubbleUnderWay(tx, place)) ||
    (await sentBetween(tx, { ...place, from: at - WINDOW_MS, to: at + WINDOW_MS })).some(isIt)
  );
}
