import { once } from "node:events";
import { Worker } from "node:worker_threads";
import pLimit from "p-limit";
import { MINUTE } from "../support/time.js";

/** What model vendors take as it is. */
const VIEWABLE = new Set(["image/jpeg", "image/png", "image/gif", "image/webp"]);
const CONVERTIBLE = /^image\/(hei[cf]|tiff|avif|apng)/;
/** The longest side and the quality, tried in turn until the photo fits. */
const STEPS = [
  [4096, 85],
  [3072, 80],
  [2048, 75],
  [1024, 70],
] as const;

/** A decoded photo takes a hundred megabytes or more. */
const fewAtOnce = pLimit(2);

export function isViewable(mediaType: string): boolean {
  return VIEWABLE.has(mediaType);
}

/** A JPEG of at most `maxBytes`, or undefined when the file is fine as it is or is no photo. */
export async function fitPhoto(
  file: { path: string; bytes: number; mediaType: string },
  maxBytes: number,
): Promise<Uint8Array | undefined> {
  if (isViewable(file.mediaType) ? file.bytes <= maxBytes : !CONVERTIBLE.test(file.mediaType)) return undefined;
  return fewAtOnce(async () => {
    const source = file.mediaType.startsWith("image/hei") ? await decodeHeic(file.path) : file.path;
    if (typeof source !== "string" && source.length <= maxBytes) return source;
    const { default: sharp } = await import("sharp");
    sharp.cache(false);
    for (const [side, quality] of STEPS) {
      const jpeg = await sharp(source)
        .autoOrient()
        .resize(side, side, { fit: "inside", withoutEnlargement: true })
        .flatten({ background: "white" })
        .jpeg({ quality })
        .toBuffer();
      if (jpeg.length <= maxBytes) return jpeg;
    }
    return undefined;
  });
}

async function decodeHeic(path: string): Promise<Uint8Array> {
  // Its output is taken, because the decoder prints its complaints.
  const worker = new Worker(new URL("./heic-worker.js", import.meta.url), {
    workerData: path,
    stdout: true,
    stderr: true,
  });
  try {
    const [jpeg] = await once(worker, "message", { signal: AbortSignal.timeout(MINUTE) });
    return new Uint8Array(jpeg);
  } finally {
    await worker.terminate();
  }
}
