import { pipeline, type Readable, type Transform } from "node:stream";
import * as zlib from "node:zlib";
import { type Spooled, spool, TooLargeError } from "../media/spool.js";
import type { NotSent } from "../provider/sending.js";
import { messageOf } from "../support/errors.js";
import { TalonError } from "../talon/failure.js";
import { fetchFile } from "../talon/files.js";
import type { TalonLink } from "../talon/link.js";
import type { ReplyFile } from "./outbox.js";

const DECODERS: Record<string, () => Transform> = {
  gzip: zlib.createGunzip,
  deflate: zlib.createInflate,
  br: zlib.createBrotliDecompress,
};

/** Brings a delivery's file from Talon to local disk. */
export async function fetchToDisk(link: TalonLink, file: ReplyFile, spoolDir: string): Promise<Spooled | NotSent> {
  try {
    const { content, encoding } = await fetchFile(link, file);
    return await spool(spoolDir, await decoded(content, encoding.trim().toLowerCase()));
  } catch (error) {
    const problem = {
      reason: "attachment_unavailable",
      detail: `An attachment could not be fetched: ${messageOf(error)}`,
    };
    const waitForTalon = error instanceof TalonError && error.isOutage && error.kind !== "talon_unsupported";
    const hopeless = error instanceof TooLargeError || (error instanceof TalonError && !error.isPassing);
    return { outcome: "failed", problem, retry: waitForTalon ? "outage" : hopeless ? "never" : "soon" };
  }
}

async function decoded(content: Readable, encoding: string): Promise<AsyncIterable<Uint8Array>> {
  if (encoding === "" || encoding === "identity") return content;
  if (encoding === "zstd") return unzstd(content);
  const decoder = Object.hasOwn(DECODERS, encoding) ? DECODERS[encoding] : undefined;
  if (decoder) return pipeline(content, decoder(), () => {});
  content.destroy();
  throw new TalonError("talon_refused", `its encoding, ${encoding}, is not supported`);
}

/** Node has zstd only from version 22. */
async function* unzstd(content: Readable): AsyncGenerator<Uint8Array> {
  const { Decompress } = await import("fzstd");
  const output: Uint8Array[] = [];
  const decoder = new Decompress((chunk) => output.push(chunk));
  // In small pieces, so that the size limit stops a file that inflates before it fills the memory.
  const PIECE = 1024;
  for await (const chunk of content as AsyncIterable<Uint8Array>) {
    for (let at = 0; at < chunk.length; at += PIECE) {
      decoder.push(chunk.subarray(at, at + PIECE));
      yield* output.splice(0);
    }
  }
  decoder.push(new Uint8Array(), true);
  yield* output;
}
