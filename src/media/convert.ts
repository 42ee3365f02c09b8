import pLimit from "p-limit";
import { messageOf } from "../support/errors.js";
import { isolated } from "../support/isolate.js";
import { MINUTE } from "../support/time.js";
import type { FileKind } from "./file-kind.js";
import type fitPicture from "./picture-job.js";
import { repackVoiceNote } from "./voice.js";

export interface Converted extends FileKind {
  /** Absent when the file goes as it is. */
  content?: Uint8Array;
  /** Set for a picture that a model cannot be shown, with the cause. */
  unviewable?: string;
}

const RASTER = /^image\/(jpeg|a?png|gif|webp|hei[cf]|tiff|avif)/;
const fitInIsolation = isolated<typeof fitPicture>("media/picture-job.js", { timeoutMs: MINUTE, heapMb: 256 });
const oneAtATime = pLimit(1);

/**
 * The file in a form that others can open. Talon shows a model whatever is typed as an image, and one that the
 * model's API refuses fails every later turn. So only what we have decoded ourselves keeps such a type.
 */
export async function convert(
  file: FileKind & { path: string; bytes: number },
  largestBytes: number,
): Promise<Converted> {
  const { path, bytes, mediaType, extension } = file;
  if (!mediaType.startsWith("image/")) {
    const ogg = await repackVoiceNote(file).catch(() => undefined);
    return ogg ? { content: ogg, mediaType: "audio/ogg", extension: "ogg" } : { mediaType, extension };
  }
  const asFile = (unviewable: string): Converted => ({ mediaType: "application/octet-stream", extension, unviewable });
  if (!RASTER.test(mediaType)) return asFile("its format is not supported");
  // An animated PNG would pass for a still one.
  const job = { path, bytes: mediaType === "image/apng" ? Number.POSITIVE_INFINITY : bytes, mediaType, largestBytes };
  try {
    const jpeg = await oneAtATime(() => fitInIsolation(job));
    return jpeg ? { content: jpeg, mediaType: "image/jpeg", extension: "jpg" } : { mediaType, extension };
  } catch (error) {
    const cause = messageOf(error);
    // A decoder's own words mean nothing to a model.
    return asFile(/^(it|at) /.test(cause) ? cause : "it could not be decoded");
  }
}
