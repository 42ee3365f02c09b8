/** What is true of iMessage itself, whichever provider reports it. */
import type { Receipt } from "./changes.js";

/** The other person of a DM, whom its GUID names. Empty for a group. */
export function peerOf(chatGuid: string): string {
  return chatGuid.split(";-;")[1] ?? "";
}

/** U+FFFC marks where in the text an attachment sits. */
export function withoutAttachmentMarks(text: string): string {
  return text.replaceAll("\ufffc", "").trim();
}

/** A link's preview picture, which comes as an attachment although nobody attached it. */
export function isPreviewArtwork(fileName: string | null | undefined): boolean {
  return fileName?.endsWith(".pluginPayloadAttachment") ?? false;
}

/** What a sent message's flags add up to. Any truthy value, such as a date or an error code, sets one. */
export function receiptFrom(guid: string, flags: Record<Receipt["status"], unknown>): Receipt | undefined {
  const status = (["read", "failed", "delivered"] as const).find((each) => flags[each]);
  return status && { kind: "receipt", guid, status };
}
