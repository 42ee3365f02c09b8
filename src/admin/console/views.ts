import type {
  Account,
  GetStatusResponse,
  Message,
  Registration,
  Sender,
} from "../../gen/talon_imessage/admin/v1/admin_pb.js";
import { button, type Child, h, withCode } from "./dom.js";

export interface Actions {
  open(id: string): void;
  retry(id: string): void;
  drop(id: string): void;
  decide(sender: Sender, allow: boolean): void;
}

const TONES: Record<string, string> = {
  ...Object.fromEntries(["connected", "forwarded", "sent", "delivered", "read"].map((word) => [word, "good"])),
  ...Object.fromEntries(["degraded", "queued", "held"].map((word) => [word, "warn"])),
  ...Object.fromEntries(["revoked", "dead", "rejected"].map((word) => [word, "bad"])),
};

export function badge(text: string, tone = TONES[text] ?? "plain"): HTMLElement {
  return h("span", { class: `badge ${tone}` }, text);
}

const words = (reason: string): string => reason.replaceAll("_", " ");
const clock = (ms: number): string => new Date(ms).toLocaleTimeString();
const day = (ms: number): string => new Date(ms).toLocaleDateString(undefined, { dateStyle: "medium" });
const muted = (...children: Child[]): HTMLElement => h("span", { class: "muted clip" }, ...children);

function problem(
  tone: string,
  { reason, detail, remedy }: { reason: string; detail: string; remedy: string },
): HTMLElement {
  return h(
    "div",
    { class: `problem ${tone}` },
    h("p", {}, h("b", {}, `${words(reason)}: `), detail),
    h("p", { class: "muted" }, ...withCode(remedy)),
  );
}

function list<Item>(items: Item[], whenEmpty: string, row: (item: Item) => Child[]): HTMLElement {
  if (items.length === 0) return h("p", { class: "empty" }, ...withCode(whenEmpty));
  return h("ul", { class: "rows" }, ...items.map((item) => h("li", { class: "spread" }, ...row(item))));
}

export function summary({ ready, accounts }: GetStatusResponse): HTMLElement {
  const failing = accounts.filter(
    ({ status, talon }) => status !== "disabled" && (status !== "connected" || talon),
  ).length;
  if (!ready) return badge("The store cannot be written to", "bad");
  if (failing > 0)
    return badge(failing === 1 ? "1 account needs attention" : `${failing} accounts need attention`, "warn");
  return accounts.some(({ status }) => status === "connected")
    ? badge("Every line is up", "good")
    : badge("No line is running");
}

export function accountCards(accounts: Account[]): HTMLElement[] {
  if (accounts.length === 0) {
    return [
      h(
        "p",
        { class: "card muted" },
        ...withCode("No accounts yet. Add one to the config, or run `talon-imessage accounts add`."),
      ),
    ];
  }
  const figure = (count: number, name: string): HTMLElement => h("span", {}, h("b", {}, String(count)), ` ${name}`);
  return accounts.map((account) =>
    h(
      "article",
      { class: "card stack" },
      h(
        "div",
        { class: "spread" },
        h("div", { class: "grow" }, h("h3", {}, account.id), muted(`${account.provider} · tenant ${account.tenant}`)),
        badge(account.status),
      ),
      h(
        "p",
        { class: "figures muted" },
        figure(account.queuedIn, "waiting for Talon"),
        figure(account.queuedOut, "to send"),
        figure(account.deadLetters, "dead"),
      ),
      account.status !== "connected" && problem(TONES[account.status] ?? "plain", account),
      account.talon && problem("warn", account.talon),
    ),
  );
}

export function registrationList(registrations: Registration[]): HTMLElement {
  return list(registrations, "Talon has not registered yet. Run `talon-imessage connect`.", (each) => [
    h(
      "div",
      { class: "grow" },
      h(
        "span",
        { class: "clip" },
        each.registrationId.replace(
          /^Namespace\/(.*)\/ConnectorClass\//,
          (_whole, namespace) => `${decodeURIComponent(namespace)} / `,
        ),
      ),
      h(
        "p",
        { class: "muted" },
        `tenant ${each.tenant} · since ${day(each.registeredAt)}`,
        each.keyExpiresAt > 0 && ` · key valid until ${day(each.keyExpiresAt)}`,
      ),
      each.warning && problem("warn", each.warning),
    ),
  ]);
}

function party({ direction, sender, chat }: Message): string {
  return direction === "in" ? `from ${sender || "someone"}` : `to ${chat.split(";").at(-1) || "nobody"}`;
}

const preview = ({ text }: Message): HTMLElement => h("span", { class: "clip" }, text.slice(0, 300) || "(no text)");

export function messageList(messages: Message[], actions: Actions): HTMLElement {
  return list(messages, "No messages yet. Text the account from an allowed number, and it appears here.", (each) => [
    button(
      { key: each.id, class: "row message" },
      () => actions.open(each.id),
      h("time", { class: "muted" }, clock(each.createdAt)),
      h(
        "span",
        {},
        preview(each),
        muted(
          [party(each), each.accountId, TONES[each.state] !== "good" && words(each.reason)].filter(Boolean).join(" · "),
        ),
      ),
      badge(each.state),
    ),
  ]);
}

export function deadLetterList(messages: Message[], actions: Actions): HTMLElement {
  return list(messages, "None. A message that cannot be handed on waits here, with its reason.", (each) => [
    h(
      "div",
      { class: "grow" },
      button(
        { key: each.id, class: "row" },
        () => actions.open(each.id),
        preview(each),
        muted(`${words(each.reason)} · ${party(each)}`),
      ),
    ),
    button(
      { key: `retry ${each.id}`, "aria-label": `Retry message ${each.id}` },
      () => actions.retry(each.id),
      "Retry",
    ),
    button(
      { key: `drop ${each.id}`, class: "quiet", "aria-label": `Drop message ${each.id}` },
      () => actions.drop(each.id),
      "Drop",
    ),
  ]);
}

export function senderList(senders: Sender[], actions: Actions): HTMLElement {
  const waiting = senders.filter(({ decision }) => decision === "waiting");
  return list(waiting, "Nobody. Someone who writes without being allowed gets silence, and is listed here.", (each) => {
    const choice = (verb: string, style: string): HTMLElement =>
      button(
        { key: `${verb} ${each.accountId} ${each.subject}`, class: style, "aria-label": `${verb} ${each.subject}` },
        () => actions.decide(each, verb === "Allow"),
        verb,
      );
    const facts = [
      each.name && each.subject,
      `${each.messages} message${each.messages === 1 ? "" : "s"}`,
      each.accountId,
    ];
    return [
      h(
        "div",
        { class: "grow" },
        h("span", { class: "clip" }, each.name || each.subject),
        muted(facts.filter(Boolean).join(" · ")),
      ),
      choice("Allow", ""),
      choice("Block", "quiet"),
    ];
  });
}

export function journey(message: Message, close: () => void): HTMLElement {
  const steps = message.journey.map(({ at, outcome, detail }) =>
    h(
      "li",
      {},
      h("p", { class: "spread" }, h("b", {}, words(outcome)), h("time", { class: "muted" }, clock(at))),
      h("p", { class: "muted text" }, ...withCode(detail)),
    ),
  );
  return h(
    "div",
    { class: "stack" },
    h(
      "div",
      { class: "spread" },
      h("h3", { class: "grow" }, `Message ${message.id}`),
      badge(message.state),
      button({ key: "close", class: "quiet" }, close, "Close"),
    ),
    h("p", { class: "muted" }, `${party(message)} · ${message.accountId} · ${day(message.createdAt)}`),
    h("p", { class: "bubble text" }, message.text || "(no text)"),
    h("ol", { class: "steps" }, ...steps),
    message.state === "merged" && h("p", { class: "muted" }, message.detail),
  );
}
