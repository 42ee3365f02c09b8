import type { Spooled } from "../media/spool.js";
import type { Journal } from "../store/journal.js";
import { saveLinkedFile } from "../store/linked-files.js";
import { DAY } from "../support/time.js";
import type { ReplyFile } from "./outbox.js";

/** Longer than a dead letter can be retried for. It goes sooner, with its message's text. */
const KEPT_MS = 32 * DAY;

/** Puts a file that is to be sent into the journal, where it outlasts a crash and any replica finds it. */
export async function storeForSending(
  journal: Journal,
  { path, bytes, name, mediaType, voiceNote }: Spooled & Pick<ReplyFile, "name" | "mediaType" | "voiceNote">,
  sendAt = Date.now(),
): Promise<ReplyFile> {
  const stored = await saveLinkedFile(journal, { name, mediaType, bytes, expiresAt: sendAt + KEPT_MS }, path);
  return { key: "", stored, name, mediaType, voiceNote };
}
