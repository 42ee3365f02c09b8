const TAG = "<(/?)(think|thinking|thought|reasoning)>";
/** Code is matched too, so that a tag inside it is stepped over. */
const CODE_OR_TAG = String.raw`(?<!\x60)(\x60{1,4})(?!\x60)[^]*?(?<!\x60)\1(?!\x60)|^~~~[^]*?^~~~|(?<=\n\n) {4}.*|${TAG}`;

/** A reply without what no person should be sent: the model's reasoning, and characters that no provider takes. */
export function tidy(reply: string): string {
  return withoutReasoning(reply.toWellFormed().replace(/[^\P{Cc}\t\n\r]|\ufffc/gu, "")).trim();
}

/** Whether a text would show as anything. */
export function isBlank(text: string): boolean {
  return !/[^\s\p{Cc}\p{Default_Ignorable_Code_Point}\ufffc]/u.test(text);
}

function withoutReasoning(text: string): string {
  if (!new RegExp(TAG, "i").test(text)) return text;
  const scanner = new RegExp(CODE_OR_TAG, "gim");
  let kept = "";
  let from = 0;
  for (let match = scanner.exec(text); match; match = scanner.exec(text)) {
    const [, , closes, name] = match;
    if (!name || isOnlyNamed(text, match.index, scanner.lastIndex)) continue;
    if (closes) {
      // Some models' templates write the opening tag for them.
      [kept, from] = [from === 0 ? "" : kept + text.slice(from, match.index), scanner.lastIndex];
      continue;
    }
    const closing = new RegExp(`</${name}>`, "gi");
    closing.lastIndex = scanner.lastIndex;
    kept += text.slice(from, match.index);
    // Reasoning that never ends was cut short.
    if (!closing.test(text)) return kept;
    from = scanner.lastIndex = closing.lastIndex;
  }
  return kept + text.slice(from);
}

/** As a word of a sentence: `wrap it in <think> and </think>.` */
function isOnlyNamed(text: string, start: number, end: number): boolean {
  const before = text.slice(Math.max(0, start - 2), start);
  const after = text.slice(end, end + 2);
  return /([\p{L},:] |["'“(])$/u.test(before) && /^([.,;:?"'”)]| \p{Ll}|$)/u.test(after);
}
