import { Marked, type Token, type Tokens } from "marked";
import type { Style } from "../provider/sending.js";

export interface Styled {
  text: string;
  styles: Style[];
}

const URL_START = /\bhttps?:\/\//;
/** A closing `*` or `~` belongs to the emphasis around a URL, which has been taken off by the time this runs. */
const BARE_URL = /^https?:\/\/[^\s<>`]+/;
const ANGLE_BRACKETS = /^<[^\s<>][^<>\n]*>/;

const markdown = new Marked({
  gfm: true,
  // HTML and link definitions mean nothing in a text message, so they stay the text that they are.
  tokenizer: { html: () => undefined, def: () => undefined, tag: () => undefined },
  extensions: [
    {
      name: "exact",
      level: "inline",
      start: (source) => URL_START.exec(source)?.index,
      tokenizer(source) {
        const raw = (BARE_URL.exec(source) ?? ANGLE_BRACKETS.exec(source))?.[0];
        return raw ? { type: "exact", raw } : undefined;
      },
    },
  ],
});

/** The lexer is quadratic in the marks of one paragraph, and nobody formats that much. */
const MOST_MARKS = 2000;

/** Turns Markdown into the text that a person should see, with the ranges that were emphasised. */
export function render(source: string): Styled {
  const plain = { text: source.trim(), styles: [] };
  if (source.split(/\n\s*\n/).some((block) => (block.match(/[*_~[<>`]/g)?.length ?? 0) > MOST_MARKS)) return plain;
  try {
    const rendered = trimmed(blocks(markdown.lexer(source), "\n\n"));
    return rendered.text ? rendered : plain;
  } catch {
    // Nested too deep to parse. The words matter more than their looks.
    return plain;
  }
}

export function slice({ text, styles }: Styled, from: number, to: number): Styled {
  const clipped = styles.map(({ type, start, length }) => {
    const begin = Math.max(start, from);
    return { type, start: begin - from, length: Math.min(start + length, to) - begin };
  });
  return { text: text.slice(from, to), styles: clipped.filter(({ length }) => length > 0) };
}

/** Providers trim a text, which would shift its ranges. */
export function trimmed(styled: Styled): Styled {
  const from = styled.text.length - styled.text.trimStart().length;
  return slice(styled, from, Math.max(from, styled.text.trimEnd().length));
}

function literal(text: string): Styled {
  return { text, styles: [] };
}

function join(parts: Styled[], separator = ""): Styled {
  const result = literal("");
  for (const [index, part] of parts.entries()) {
    if (index > 0) result.text += separator;
    for (const style of part.styles) result.styles.push({ ...style, start: style.start + result.text.length });
    result.text += part.text;
  }
  return result;
}

function styled(type: Style["type"], { text, styles }: Styled): Styled {
  return { text, styles: [{ type, start: 0, length: text.length }, ...styles.filter((style) => style.type !== type)] };
}

function prefixLines(content: Styled, first: string, others: string): Styled {
  let from = 0;
  const lines = content.text.split("\n").map((line, index) => {
    const part = slice(content, from, from + line.length);
    from += line.length + 1;
    return join([literal(index === 0 ? first : line ? others : others.trim()), part]);
  });
  return join(lines, "\n");
}

function blocks(tokens: Token[], separator: string): Styled {
  return join(
    tokens.map(block).filter(({ text }) => text),
    separator,
  );
}

function block(token: Token): Styled {
  switch (token.type) {
    case "space":
    case "checkbox":
      return literal("");
    case "heading":
      return styled("bold", inline(token.tokens));
    case "paragraph":
    case "text":
      return token.tokens ? inline(token.tokens) : literal(token.text);
    case "code":
      return literal(token.text);
    case "blockquote":
      return prefixLines(blocks(token.tokens ?? [], "\n\n"), "> ", "> ");
    case "list":
      return join((token as Tokens.List).items.map(listItem), "\n");
    case "table":
      return table(token as Tokens.Table);
    case "hr":
      return literal("———");
    default:
      return literal(token.raw.trimEnd());
  }
}

function listItem({ raw, task, checked, tokens }: Tokens.ListItem): Styled {
  // The number as written: "1986. A good year" is no first item.
  const number = /^\s*(\d+[.)])/.exec(raw)?.[1];
  const marker = [number, task && (checked ? "☑" : "☐")].filter(Boolean).join(" ") || "•";
  return prefixLines(blocks(tokens, "\n"), `${marker} `, "  ");
}

/** Columns cannot line up in a bubble, so each row becomes a line that names its values. */
function table({ header, rows }: Tokens.Table): Styled {
  const names = header.map((cell) => inline(cell.tokens));
  if (rows.length === 0) return join(names, ", ");
  const lines = rows.map((row) => {
    const cells = row.map((cell, index) => {
      const [name, value] = [names[index], inline(cell.tokens)];
      return name?.text && value.text ? join([name, value], ": ") : value;
    });
    return join([
      literal("• "),
      join(
        cells.filter(({ text }) => text),
        "; ",
      ),
    ]);
  });
  return join(lines, "\n");
}

function inline(tokens: Token[] = []): Styled {
  return join(
    tokens.map((token, index) =>
      span(token, { before: tokens[index - 1]?.raw ?? "", after: tokens[index + 1]?.raw ?? "" }),
    ),
  );
}

function span(token: Token, around: { before: string; after: string }): Styled {
  switch (token.type) {
    case "strong":
    case "em":
      return isCodeOrArithmetic(token.raw, around)
        ? literal(token.raw)
        : styled(token.type === "em" ? "italic" : "bold", inline(token.tokens));
    case "del":
      // One tilde means "about".
      return token.raw.startsWith("~~") ? styled("strikethrough", inline(token.tokens)) : literal(token.raw);
    case "link":
    case "image": {
      const rendered = link(token as Tokens.Link);
      // A word that follows at once would become part of the URL.
      const runsOn = rendered.text !== token.raw && /^[\p{L}\p{N}]/u.test(around.after);
      return runsOn ? join([rendered, literal(" ")]) : rendered;
    }
    case "codespan":
    case "escape":
      return literal(token.text);
    case "br":
      return literal("\n");
    case "checkbox":
      return literal("");
    default:
      return literal(token.raw);
  }
}

/** `2*3*4` and `__init__.py` are emphasis to Markdown, and to nobody else. */
function isCodeOrArithmetic(raw: string, { before, after }: { before: string; after: string }): boolean {
  if (raw.startsWith("*"))
    return (
      /[A-Za-z0-9)\]/]$/.test(before.slice(-1)) && (/^[A-Za-z0-9([./]/.test(after) || /\d$/.test(before.slice(-1)))
    );
  return /[./]$/.test(before.slice(-1)) || /^(\(|\.\w)/.test(after) || /^__(init|main|name)__$/.test(raw);
}

function link({ raw, href, tokens }: Tokens.Link): Styled {
  // `handlers[0](event)` is a call, and an address that the lexer recognised by itself is already as it should be.
  if (!/^!?\[/.test(raw) || !/[:/.#]/.test(href)) return literal(raw);
  const label = inline(tokens);
  const address = href.replace(/^(mailto|tel):/, "");
  if (!label.text || label.text === href || label.text === address) return literal(address);
  // No bracket touches the URL, which a phone could take as part of it.
  return join([label, literal(address)], ": ");
}
