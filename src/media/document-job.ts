/** Runs in a process of its own, and gives a document's text. Throws with a cause that can follow "because". */
import { readFile } from "node:fs/promises";
import mammoth from "mammoth";
import { getDocumentProxy } from "unpdf";
import { limits } from "../support/limits.js";

export interface DocumentText {
  /** No longer than was asked for. */
  text: string;
  /** Of the whole text. */
  length: number;
  pages?: { total: number; withoutText: number; lastShown: number };
}

export type DocumentKind = "pdf" | "docx" | "text";

export default async function readDocument({
  path,
  kind,
  longest,
}: {
  path: string;
  kind: DocumentKind;
  longest: number;
}): Promise<DocumentText> {
  if (kind === "pdf") return readPdf(path, longest);
  const whole = (kind === "docx" ? (await mammoth.extractRawText({ path })).value : asText(await readFile(path)))
    .replace(/\r\n?/g, "\n")
    .trim();
  return { text: whole.slice(0, longest), length: whole.length };
}

function asText(bytes: Buffer): string {
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(bytes);
  } catch {
    throw new Error("it is not saved as UTF-8 text");
  }
}

async function readPdf(path: string, longest: number): Promise<DocumentText> {
  const pdf = await getDocumentProxy(new Uint8Array(await readFile(path))).catch((error: Error) => {
    throw new Error(
      error.name === "PasswordException" ? "it is encrypted, and needs a password" : "it is a broken PDF",
    );
  });
  if (pdf.numPages > limits.documentPages) throw new Error(`it has over ${limits.documentPages} pages`);
  const pages = { total: pdf.numPages, withoutText: 0, lastShown: 0 };
  let text = "";
  let length = 0;
  for (let number = 1; number <= pages.total; number++) {
    const page = await pdf.getPage(number);
    const { items }: { items: { str?: string; hasEOL?: boolean }[] } = await page.getTextContent();
    page.cleanup();
    const words = items
      .map(({ str = "", hasEOL }) => (hasEOL ? `${str}\n` : str))
      .join("")
      .trim();
    if (!words) pages.withoutText++;
    const piece = words && (length > 0 ? "\n\n" : "") + words;
    if (length < longest) [text, pages.lastShown] = [text + piece, number];
    length += piece.length;
  }
  return { text: text.slice(0, longest), length, pages };
}
