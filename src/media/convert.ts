import type { FileKind } from "./file-kind.js";
import { fitPhoto } from "./photo.js";
import { repackVoiceNote } from "./voice.js";

/** The file in a form that others can open, or undefined to send it as it is, as one that will not decode also is. */
export async function convert(
  file: { path: string; bytes: number; mediaType: string },
  largestPhotoBytes: number,
): Promise<(FileKind & { content: Uint8Array }) | undefined> {
  const jpeg = await fitPhoto(file, largestPhotoBytes).catch(() => undefined);
  if (jpeg) return { content: jpeg, mediaType: "image/jpeg", extension: "jpg" };
  const ogg = await repackVoiceNote(file).catch(() => undefined);
  return ogg && { content: ogg, mediaType: "audio/ogg", extension: "ogg" };
}
