import { isUtf8 } from "node:buffer";
import { open } from "node:fs/promises";
import { fileTypeFromFile } from "file-type";

export interface FileKind {
  mediaType: string;
  extension?: string;
}

const SAMPLE_BYTES = 4096;

/** Goes by the bytes: providers label AAC as MP3, and a converted photo as what it was. */
export async function kindOf(path: string): Promise<FileKind> {
  const known = await fileTypeFromFile(path).catch(() => undefined);
  if (known) return { mediaType: known.mime.replace("audio/x-m4a", "audio/mp4"), extension: known.ext };

  const file = await open(path);
  const { buffer, bytesRead } = await file
    .read(Buffer.alloc(SAMPLE_BYTES), 0, SAMPLE_BYTES, 0)
    .finally(() => file.close());
  const sample = buffer.subarray(0, bytesRead);
  if (sample.toString("latin1", 0, 4) === "caff") return { mediaType: "audio/x-caf", extension: "caf" };
  if (/^\s*BEGIN:VCARD/i.test(sample.toString("utf8", 0, 32))) return { mediaType: "text/vcard", extension: "vcf" };
  // The sample may end in the middle of a character.
  const isText =
    !sample.includes(0) && [0, 1, 2, 3].some((cut) => isUtf8(sample.subarray(0, Math.max(1, bytesRead - cut))));
  return { mediaType: isText ? "text/plain" : "application/octet-stream" };
}
