import { Readable } from "node:stream";
import type { Account, FileKeeping, Reporting, TalonSide } from "../accounts/context.js";
import type { ReplyFile } from "../conversations/outbox.js";
import { spoolDecoded } from "../media/decode.js";
import { DISK_FULL, isDiskFault, type Spooled, UnusableFileError } from "../media/spool.js";
import type { NotSent, OutgoingFile } from "../provider/sending.js";
import { findLinkedFile, readLinkedFile } from "../store/linked-files.js";
import { messageOf } from "../support/errors.js";
import { TalonError } from "../talon/failure.js";
import { fetchFile } from "../talon/files.js";
import { NOT_REGISTERED } from "../talon/registration.js";

export type FileOnDisk = Spooled & OutgoingFile;

/** Brings a reply's file to local disk. */
export async function fetchToDisk(
  context: Account & TalonSide & Reporting & FileKeeping,
  file: ReplyFile,
): Promise<FileOnDisk | NotSent> {
  const link = context.link();
  try {
    const source = file.stored ? await fromJournal(context, file.stored) : link && (await fetchFile(link, file));
    if (!source) return { outcome: "failed", retry: "outage", problem: NOT_REGISTERED };
    const { content, encoding } = source;
    const spooled = await spoolDecoded(context.files.spoolDir, content, encoding.trim().toLowerCase()).finally(() =>
      content.destroy(),
    );
    return { ...spooled, name: file.name, mediaType: file.mediaType, voiceNote: file.voiceNote };
  } catch (error) {
    if (isDiskFault(error)) context.monitor.alert({ kind: "disk_failing", subject: context.settings.id, ...DISK_FULL });
    const problem = {
      reason: "attachment_unavailable",
      detail: `An attachment could not be fetched: ${messageOf(error)}`,
    };
    return { outcome: "failed", problem, retry: retryAfter(error) };
  }
}

async function fromJournal({ files }: FileKeeping, token: string): ReturnType<typeof fetchFile> {
  const { sql } = files.journal;
  if (!(await findLinkedFile(sql, token))) throw new UnusableFileError("it is no longer kept");
  return { content: Readable.from(readLinkedFile(sql, token)), encoding: "" };
}

function retryAfter(error: unknown): NotSent["retry"] {
  if (!(error instanceof TalonError))
    return isDiskFault(error) ? "outage" : error instanceof UnusableFileError ? "never" : "soon";
  if (error.isOutage && error.kind !== "talon_unsupported") return "outage";
  return error.isPassing ? "soon" : "never";
}
