export type Child = Node | string | false | undefined;

/** Children are appended as nodes, and no string is ever parsed as HTML, so a message can only be text. */
export function h(tag: string, attributes: Record<string, string>, ...children: Child[]): HTMLElement {
  return fill(document.createElement(tag), attributes, children);
}

export function svg(tag: string, attributes: Record<string, string | number>, ...children: Child[]): SVGElement {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

function fill<Made extends Element>(
  element: Made,
  attributes: Record<string, string | number>,
  children: Child[],
): Made {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  element.append(...children.filter((child) => child !== false && child !== undefined));
  return element;
}

export function byId<Found extends HTMLElement>(id: string): Found {
  return document.getElementById(id) as Found;
}

/** `key` names the button across redraws, so that it keeps the keyboard's focus. */
export function button(
  attributes: { key: string; class?: string; "aria-label"?: string },
  onClick: () => void,
  ...children: Child[]
): HTMLElement {
  const { key, ...rest } = attributes;
  const element = h("button", { type: "button", "data-key": key, ...rest }, ...children);
  element.addEventListener("click", onClick);
  return element;
}

/** Redraws only when something changed, and keeps the focus and the scroll position. */
export function redraw(container: HTMLElement, ...content: Node[]): void {
  const old = [...container.childNodes];
  if (old.length === content.length && old.every((node, index) => node.isEqualNode(content[index] ?? null))) return;
  const focused = container.contains(document.activeElement) && document.activeElement?.getAttribute("data-key");
  const scrolled = container.firstElementChild?.scrollTop ?? 0;
  container.replaceChildren(...content);
  container.firstElementChild?.scrollTo(0, scrolled);
  if (focused)
    container.querySelector<HTMLElement>(`[data-key="${CSS.escape(focused)}"]`)?.focus({ preventScroll: true });
}

/** Remedies mark commands with backticks. */
export function withCode(text: string): Child[] {
  return text.split("`").map((part, index) => (index % 2 === 1 ? h("code", {}, part) : part));
}
