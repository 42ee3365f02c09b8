import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Transcribe } from "../../config/schema.js";
import { spool } from "../../media/spool.js";
import { NOTHING_HEARD, transcribe } from "../../media/transcribe.js";
import { messageOf } from "../../support/errors.js";
import { defaultTimings } from "../../support/time.js";
import { type Check, failed, passed } from "./check.js";

/** A second of silence, as AMR. */
const SILENCE = Buffer.concat([Buffer.from("#!AMR\n"), ...Array(50).fill(Buffer.alloc(13, 0).fill(4, 0, 1))]);

export async function checkTranscription(how: Transcribe): Promise<Check> {
  const folder = await mkdtemp(join(tmpdir(), "talon-imessage-"));
  try {
    const file = { ...(await spool(folder, [SILENCE])), mediaType: "audio/amr" };
    await transcribe(file, how, {
      folder,
      patienceMs: defaultTimings.transcribeMs,
      signal: new AbortController().signal,
    });
  } catch (error) {
    if (messageOf(error) !== NOTHING_HEARD)
      return failed("transcribe", {
        detail: `A second of silence was tried, and ${messageOf(error)}.`,
        remedy: "Check `transcribe` in the config.",
      });
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
  return passed("transcribe", "It takes a voice note.");
}
