import { toJson } from "@bufbuild/protobuf";
import type { Account, FileKeeping, Ledger, ProviderSide, Reporting, Running } from "../accounts/context.js";
import { isExpired } from "../accounts/dead-letters.js";
import { type ObjectRefJson, ObjectRefSchema } from "../gen/talon/data/data_pb.js";
import { convert } from "../media/convert.js";
import { kindOf } from "../media/file-kind.js";
import { describeSize, safeFileName } from "../media/names.js";
import { DISK_FULL, discard, isDiskFault, type Spooled, spool, TOO_LARGE, UnusableFileError } from "../media/spool.js";
import type { Attachment } from "../provider/changes.js";
import { ONLY_LINE } from "../provider/contract.js";
import { saveLinkedFile } from "../store/linked-files.js";
import { noteUpload } from "../store/uploads.js";
import { limits } from "../support/limits.js";
import { backoff, sleep } from "../support/time.js";
import { TalonError } from "../talon/failure.js";
import { INLINE_BYTES, type Upload, type Uploaded, uploadFile } from "../talon/files.js";
import type { TalonLink } from "../talon/link.js";
import type { InboxRow } from "./turn.js";

export interface Attached {
  /** Names the file in the event's text, which is all of it that a Session's model sees unless it is a picture. */
  note: string;
  object?: ObjectRefJson;
}

type OnDisk = Upload & { unviewable?: string };
type Fetched = OnDisk | { missing: string } | "ignored";

const UPLOAD_TRIES = 3;

/** Takes an account's attachments from the provider to Talon. */
export class Attacher {
  constructor(private readonly context: Account & Ledger & ProviderSide & Reporting & Running & FileKeeping) {}

  /** Undefined for what turned out to be no attachment. Throws while Talon cannot take files. */
  async attach(link: TalonLink, row: InboxRow, attachment: Attachment): Promise<Attached | undefined> {
    const file = await this.fetch(row, attachment);
    if (file === "ignored") return undefined;
    if ("missing" in file)
      return {
        note: `[${nounFor(attachment, "")}: ${safeFileName(attachment.name)}, not available because ${file.missing}]`,
      };
    try {
      const { name, mediaType, bytes, unviewable } = file;
      const label = `${nounFor(attachment, mediaType)}: ${name} (${mediaType}, ${describeSize(bytes)})`;
      const uploaded = await this.upload(link, file);
      const { ref, place, object } = uploaded
        ? {
            ref: uploaded.uri,
            place: uploaded.uri && `, at ${uploaded.uri}`,
            object: { ...toJson(ObjectRefSchema, uploaded.object), mediaType, filename: name },
          }
        : await this.linkTo(file);
      const origin = { binding: this.context.binding.id, chat: row.chat, sender: row.sender ?? "" };
      await this.context.write((tx) => noteUpload(tx, { ...origin, ref, name }));
      const unseen = unviewable ?? (!uploaded && mediaType.startsWith("image/") && "Talon would not take it");
      return { note: `[${label}${place}${unseen ? `, not shown because ${unseen}` : ""}]`, object };
    } finally {
      await discard(file);
    }
  }

  /** A message's row can exist before its file does, so this waits, for a bounded time. */
  private async fetch(row: InboxRow, attachment: Attachment): Promise<Fetched> {
    const { connection, health, monitor, settings, stopping, timings } = this.context;
    if (!connection.download) return { missing: "this provider gives no files" };
    if ((attachment.bytes ?? 0) > limits.fileBytes) return { missing: TOO_LARGE };
    let giveUpAt = Math.max(row.createdAt, row.freshAt) + timings.attachmentWaitMs;
    for (let tries = 1; ; tries++) {
      let missing = "it did not arrive in time";
      try {
        const download = await connection.download({ guid: row.key, chatId: row.chat }, attachment);
        if (download.state === "ignored") return "ignored";
        if (download.state === "failed") return { missing: "its transfer failed" };
        if (download.state === "ready") return await this.keep(download.content, download.name ?? attachment.name);
      } catch (error) {
        if (error instanceof UnusableFileError) return { missing: error.message };
        if (isDiskFault(error)) {
          missing = "the disk of the iMessage connector is full or failing";
          monitor.alert({ kind: "disk_failing", subject: settings.id, ...DISK_FULL });
        }
        // The wait is for the file. It does not run while the provider is down, or before the first try.
        const isDown = health.get("pull", connection.lineOf?.(row.chat) ?? ONLY_LINE)?.down;
        if (tries === 1 || (isDown && !isExpired(row, settings))) giveUpAt = Date.now() + timings.attachmentWaitMs;
      }
      if (Date.now() >= giveUpAt) return { missing };
      await sleep(Math.min(backoff(Math.min(tries, 4), timings), giveUpAt - Date.now()), stopping);
      stopping.throwIfAborted();
    }
  }

  /** Puts the file on disk in the form that it is to go in. */
  private async keep(content: AsyncIterable<Uint8Array>, sentName: string | undefined): Promise<OnDisk> {
    const { spoolDir } = this.context.files;
    const original = await spool(spoolDir, content);
    let kept: Spooled | undefined;
    try {
      const {
        content: better,
        mediaType,
        extension,
        unviewable,
      } = await convert({ ...original, ...(await kindOf(original.path)) }, INLINE_BYTES);
      kept = better ? await spool(spoolDir, [better]) : original;
      const isMedia = /^(image|audio|video)\//.test(mediaType);
      return { ...kept, name: safeFileName(sentName, isMedia ? extension : undefined), mediaType, unviewable };
    } finally {
      if (kept !== original) await discard(original);
    }
  }

  /** Undefined when this Talon will not take the file. */
  private async upload(link: TalonLink, file: Upload): Promise<Uploaded | undefined> {
    for (let tries = 1; tries <= UPLOAD_TRIES; tries++) {
      try {
        return await uploadFile(link, file);
      } catch (error) {
        if (!(error instanceof TalonError) || (error.isOutage && error.kind !== "talon_unsupported")) throw error;
        if (!error.isPassing && error.kind !== "talon_not_ready") break;
        await sleep(backoff(tries, this.context.timings));
      }
    }
    return undefined;
  }

  private async linkTo({
    path,
    name,
    mediaType,
    bytes,
    sha256,
  }: Upload): Promise<{ ref: string; place: string; object: ObjectRefJson }> {
    const { journal, publicUrl, linkLifetimeMs } = this.context.files;
    const expires = Date.now() + linkLifetimeMs;
    const token = await saveLinkedFile(journal, { name, mediaType, bytes, expiresAt: expires }, path);
    const metadata = { externalUrl: `${publicUrl}/files/${token}`, expiresAt: new Date(expires).toISOString() };
    return {
      ref: token,
      place: `, at ${metadata.externalUrl} until ${metadata.expiresAt}`,
      object: { filename: name, mediaType, sizeBytes: String(bytes), sha256, metadata },
    };
  }
}

function nounFor({ voiceNote }: Attachment, mediaType: string): string {
  if (voiceNote) return "Voice note";
  if (mediaType.startsWith("image/")) return "Photo";
  return mediaType.startsWith("video/") ? "Video" : "File";
}
