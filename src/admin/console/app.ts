import { call, SignedOutError, token } from "./api.js";
import { trafficChart } from "./chart.js";
import { byId, redraw } from "./dom.js";
import * as views from "./views.js";

const REFRESH_MS = 2000;
const NOTICE_MS = 5000;

const dialog = byId<HTMLDialogElement>("journey");
let openMessage: string | undefined;
let refreshTimer: number | undefined;
let noticeTimer: number | undefined;

function show(page: "console" | "sign-in"): void {
  byId("sign-in").hidden = page !== "sign-in";
  for (const element of [document.querySelector("main"), byId("sign-out")])
    element?.toggleAttribute("hidden", page !== "console");
}

function signOut(why = ""): void {
  token.clear();
  dialog.close();
  redraw(byId("summary"));
  byId("sign-in-error").textContent = why;
  show("sign-in");
  byId("token").focus();
}

function notify(text: string): void {
  byId("notice").textContent = text;
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => byId("notice").replaceChildren(), NOTICE_MS);
}

function act(work: Promise<unknown>, done: string): void {
  work
    .then(
      () => notify(done),
      (error: Error) => notify(error.message),
    )
    .then(refresh);
}

const actions: views.Actions = {
  open(id) {
    openMessage = id;
    drawJourney().then(
      () => dialog.showModal(),
      (error: Error) => notify(error.message),
    );
  },
  retry: (id) => act(call("RetryMessages", { ids: [id] }), "Queued again."),
  drop: (id) => act(call("DropMessages", { ids: [id] }), "Dropped."),
  decide: ({ accountId, subject }, allow) =>
    act(
      call("DecideSender", { accountId, subject, allow }),
      allow ? "Allowed. What they wrote is on its way." : "Blocked.",
    ),
};

async function drawJourney(): Promise<void> {
  if (openMessage)
    redraw(
      dialog,
      views.journey(await call("GetMessage", { id: openMessage }), () => dialog.close()),
    );
}

async function draw(): Promise<void> {
  const [status, { minutes }, { senders }, dead, recent] = await Promise.all([
    call("GetStatus", {}),
    call("GetTraffic", {}),
    call("ListSenders", {}),
    call("ListMessages", { state: "dead" }),
    call("ListMessages", {}),
  ]);
  if (!token.get()) return;
  show("console");
  redraw(byId("summary"), views.summary(status));
  redraw(byId("accounts"), ...views.accountCards(status.accounts));
  redraw(byId("registrations"), views.registrationList(status.registrations));
  redraw(byId("traffic"), trafficChart(minutes));
  redraw(byId("senders"), views.senderList(senders, actions));
  redraw(byId("dead"), views.deadLetterList(dead.messages, actions));
  redraw(byId("messages"), views.messageList(recent.messages, actions));
  if (dialog.open) await drawJourney();
}

async function refresh(): Promise<void> {
  if (!token.get()) return;
  try {
    if (!document.hidden) await draw();
  } catch (error) {
    if (error instanceof SignedOutError) return signOut("That token is not right.");
    redraw(byId("summary"), views.badge("The host does not answer. This view is out of date.", "bad"));
  }
  clearTimeout(refreshTimer);
  refreshTimer = setTimeout(refresh, REFRESH_MS);
}

byId("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  const input = byId<HTMLInputElement>("token");
  token.set(input.value.trim());
  input.value = "";
  void refresh();
});
byId("sign-out").addEventListener("click", () => signOut());

// A link can carry the token in its fragment, which is never sent to a server.
const linked = new URLSearchParams(location.hash.slice(1)).get("token");
if (linked) {
  token.set(linked);
  history.replaceState(null, "", location.pathname);
}
if (token.get()) void refresh();
else signOut();
