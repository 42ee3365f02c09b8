import { createReadStream } from "node:fs";
import { toJson } from "@bufbuild/protobuf";
import pLimit from "p-limit";
import type { AccountContext } from "../accounts/context.js";
import { isExpired } from "../accounts/dead-letters.js";
import { type ObjectRefJson, ObjectRefSchema } from "../gen/talon/data/data_pb.js";
import { convert } from "../media/convert.js";
import { kindOf } from "../media/file-kind.js";
import { describeSize, safeFileName } from "../media/names.js";
import { isViewable } from "../media/photo.js";
import { discard, type Spooled, spool, TooLargeError } from "../media/spool.js";
import type { Attachment } from "../provider/changes.js";
import { ONLY_LINE } from "../provider/contract.js";
import { CHUNK_BYTES, saveLinkedFile } from "../store/linked-files.js";
import { limits } from "../support/limits.js";
import { backoff, sleep } from "../support/time.js";
import { TalonError } from "../talon/failure.js";
import { INLINE_BYTES, type Upload, uploadFile } from "../talon/files.js";
import type { TalonLink } from "../talon/link.js";
import type { InboxRow } from "./inbox.js";

export interface Attached {
  /** Names the file in the event's text, which is all of it that a Session's model sees unless it is a picture. */
  note: string;
  object?: ObjectRefJson;
}

type Fetched = (Spooled & { name?: string }) | { missing: string } | "ignored";

const UPLOAD_TRIES = 3;

/** Takes an account's attachments from the provider to Talon. */
export class Attacher {
  /** Only a small upload is held in memory; all else is streamed through the disk. */
  private readonly fewInMemory = pLimit(4);

  constructor(private readonly context: AccountContext) {}

  /** Undefined for what turned out to be no attachment. Throws while Talon cannot take files. */
  async attach(link: TalonLink, row: InboxRow, attachment: Attachment): Promise<Attached | undefined> {
    const fetched = await this.fetch(row, attachment);
    if (fetched === "ignored") return undefined;
    if ("missing" in fetched) return missing(attachment, fetched.missing);

    let converted: Spooled | undefined;
    try {
      const kind = await kindOf(fetched.path);
      const better = await convert({ ...fetched, ...kind }, INLINE_BYTES);
      converted = better && (await spool(this.context.files.spoolDir, [better.content]));
      const { mediaType, extension } = better ?? kind;
      const isMedia = /^(image|audio|video)\//.test(mediaType);
      const name = safeFileName(fetched.name ?? attachment.name, isMedia ? extension : undefined);
      const file = { ...(converted ?? fetched), name, mediaType };
      const label = `${nounFor(attachment, mediaType)}: ${name} (${mediaType}, ${describeSize(file.bytes)})`;
      const stored = await this.upload(link, file);
      return stored ? { note: `[${label}]`, object: stored } : await this.linkTo(file, label);
    } finally {
      await Promise.all([discard(fetched), discard(converted)]);
    }
  }

  /** A message's row can exist before its file does, so this waits, for a bounded time. */
  private async fetch(row: InboxRow, attachment: Attachment): Promise<Fetched> {
    const { connection, files, health, settings, stopping, timings } = this.context;
    if (!connection.download) return { missing: "this provider gives no files" };
    if ((attachment.bytes ?? 0) > limits.fileBytes) return { missing: new TooLargeError().message };
    let giveUpAt = Math.max(row.createdAt, row.freshAt) + timings.attachmentWaitMs;
    for (let tries = 1; ; tries++) {
      try {
        const download = await connection.download({ guid: row.key, chatId: row.chat }, attachment);
        if (download.state === "ignored") return "ignored";
        if (download.state === "failed") return { missing: "its transfer failed" };
        if (download.state === "ready")
          return { ...(await spool(files.spoolDir, download.content)), name: download.name };
      } catch (error) {
        if (error instanceof TooLargeError) return { missing: error.message };
        // The wait is for the file. It does not run while the provider is down, or before the first try.
        const isDown = health.get("pull", connection.lineOf?.(row.chat) ?? ONLY_LINE)?.down;
        if (tries === 1 || (isDown && !isExpired(row, settings))) giveUpAt = Date.now() + timings.attachmentWaitMs;
      }
      if (Date.now() >= giveUpAt) return { missing: "it did not arrive in time" };
      await sleep(Math.min(backoff(Math.min(tries, 4), timings), giveUpAt - Date.now()), stopping);
      stopping.throwIfAborted();
    }
  }

  /** Undefined when this Talon will not take the file. */
  private async upload(link: TalonLink, file: Upload): Promise<ObjectRefJson | undefined> {
    for (let tries = 1; tries <= UPLOAD_TRIES; tries++) {
      try {
        const send = (): ReturnType<typeof uploadFile> => uploadFile(link, file);
        const object = await (file.bytes <= INLINE_BYTES ? this.fewInMemory(send) : send());
        return { ...toJson(ObjectRefSchema, object), filename: file.name };
      } catch (error) {
        if (
          !(error instanceof TalonError) ||
          error.kind === "talon_unreachable" ||
          error.kind === "callback_key_refused"
        )
          throw error;
        if (error.kind === "talon_refused" || error.kind === "talon_unsupported") break;
        await sleep(backoff(tries, this.context.timings));
      }
    }
    return undefined;
  }

  private async linkTo({ path, name, mediaType, bytes, sha256 }: Upload, label: string): Promise<Attached> {
    const { journal, publicUrl, linkLifetimeMs } = this.context.files;
    const expires = Date.now() + linkLifetimeMs;
    const chunks = createReadStream(path, { highWaterMark: CHUNK_BYTES });
    const token = await saveLinkedFile(journal, { name, mediaType, bytes, expiresAt: expires }, chunks).finally(() =>
      chunks.destroy(),
    );
    const metadata = { externalUrl: `${publicUrl}/files/${token}`, expiresAt: new Date(expires).toISOString() };
    return {
      note: `[${label}, at ${metadata.externalUrl} until ${metadata.expiresAt}]`,
      object: { filename: name, mediaType, sizeBytes: String(bytes), sha256, metadata },
    };
  }
}

function nounFor({ voiceNote }: Attachment, mediaType: string): string {
  if (voiceNote) return "Voice note";
  if (isViewable(mediaType)) return "Photo";
  return mediaType.startsWith("video/") ? "Video" : "File";
}

function missing(attachment: Attachment, why: string): Attached {
  return { note: `[${nounFor(attachment, "")}: ${safeFileName(attachment.name)}, not available because ${why}]` };
}
