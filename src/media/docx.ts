import mammoth from "mammoth";
import { oneLine } from "../support/text.js";
import type { DocumentText } from "./document-job.js";

/** What is used here of mammoth's document tree, which it does not publish types for. */
interface Element {
  type: string;
  children?: Element[];
  value?: string;
  checked?: boolean;
  href?: string;
  numbering?: object | null;
}

interface Document extends Element {
  notes: { resolve(reference: Element): { body: Element[] } | null };
  comments: { body: Element[] }[];
}

/** mammoth's own plain text drops line breaks, footnotes and the shape of a table, so this walks its tree. */
export async function readDocx(buffer: Buffer): Promise<Pick<DocumentText, "text" | "unread">> {
  let document!: Document;
  await mammoth.convertToHtml(
    { buffer },
    {
      transformDocument(read: Document) {
        document = read;
        return { ...read, children: [] };
      },
    },
  );
  let pictures = 0;
  const inLine = (elements: Element[] = []): string => oneLine(elements.map(textOf).join(""));
  function textOf(element: Element): string {
    const { type, children = [], value = "", checked, href, numbering } = element;
    const content = (): string => children.map(textOf).join("");
    if (type === "image") pictures++;
    switch (type) {
      case "tab":
        return "\t";
      case "break":
        return "\n";
      case "checkbox":
        return checked ? "☒" : "☐";
      case "paragraph":
        return numbering ? `• ${content()}\n` : `${content()}\n\n`;
      case "table":
        return `${content()}\n`;
      case "tableRow":
        return `${children.map((cell) => inLine(cell.children)).join(" | ")}\n`;
      case "hyperlink": {
        const label = content();
        return href && !href.includes(label.trim()) ? `${label} (${href})` : label;
      }
      case "noteReference":
        return ` (note: ${inLine(document.notes.resolve(element)?.body)})`;
      default:
        return value + content();
    }
  }
  const text = [textOf(document), ...document.comments.map(({ body }) => `Comment: ${inLine(body)}\n`)].join("");
  // A zip file lists the names of its parts uncompressed.
  const hasMargins = buffer.includes("word/header") || buffer.includes("word/footer");
  return {
    text,
    unread: [...(hasMargins ? ["its headers and footers"] : []), ...(pictures ? [`${pictures} picture(s)`] : [])],
  };
}
