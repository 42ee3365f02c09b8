import type { AccountContext } from "../accounts/context.js";
import { commandIn } from "../conversations/commands.js";
import { rememberChat, subjectOf } from "../conversations/conversation.js";
import type { Received } from "../conversations/inbox.js";
import { joinedSubjects } from "../conversations/joining.js";
import { trimWaitingList } from "../conversations/people.js";
import { recordIncoming } from "../conversations/record.js";
import { normaliseAddress } from "../provider/address.js";
import type { Incoming } from "../provider/changes.js";
import { peerOf } from "../provider/imessage.js";
import { updateChat } from "../store/chats.js";
import type { ChatId } from "../store/ids.js";
import { inboxScope, insertMessage } from "../store/messages.js";
import { trimContext } from "../store/queues.js";
import { type Sql, sideBySide } from "../store/sql.js";
import { limits } from "../support/limits.js";
import { shorten } from "../support/text.js";
import { isSelfChat } from "./authorship.js";
import { classify } from "./classify.js";
import { isOwnAddress } from "./echo.js";
import type { Admitted } from "./verdict.js";

/** Stores each change that is new, with what is to become of it. `woken` are the chats that this gave other work. */
export async function admit(
  tx: Sql,
  context: AccountContext,
  changes: Incoming[],
): Promise<{ stored: Admitted[]; woken: ChatId[] }> {
  const { connection, settings } = context;
  const binding = context.binding.id;
  const stored: Admitted[] = [];
  const woken: ChatId[] = [];
  const page = changes.map((change) => normalised(change, context));
  for (const run of runsOf(page, context)) {
    const verdicts = await sideBySide(tx, run, (change) => classify(tx, context, change));
    const admitted = verdicts.filter((verdict) => verdict !== undefined);
    await sideBySide(tx, admitted, (each) => store(tx, context, each));
    for (const { effect } of admitted) woken.push(...((await effect?.()) ?? []));
    stored.push(...admitted);
  }

  const latestByChat = (keep: (admitted: Admitted) => unknown): Incoming[] => [
    ...new Map(stored.filter(keep).map(({ change }) => [change.chat.id, change])).values(),
  ];
  const written = latestByChat(({ recorded, change }) => recorded && change.kind === "message" && !change.ignoredAs);
  await sideBySide(tx, written, (change) =>
    rememberChat(tx, binding, change, {
      can: connection.can?.(change.chat),
      joinedWith: settings.joinDms ? joinedSubjects(settings, change.sender) : undefined,
    }),
  );
  for (const { recorded, change } of stored)
    if (recorded && change.kind === "group" && change.change === "renamed")
      await updateChat(tx, binding, change.chat.id, { name: change.subject || null });
  for (const { chat } of latestByChat(({ state }) => state === "context"))
    await trimContext(tx, { binding, direction: "in", chat: chat.id }, limits.earlierLines);
  if (stored.some(({ reason }) => reason === "not_allowed")) await trimWaitingList(tx, binding);
  return { stored, woken };
}

/**
 * Cuts a page into runs of changes that have no bearing on each other, as each has its own chat and writer. What can
 * reach further is a run by itself: a command, a note to self, and a text from someone with several addresses.
 */
function runsOf(changes: Incoming[], context: AccountContext): Incoming[][] {
  const runs: Incoming[][] = [];
  let involved: Set<string> | undefined;
  for (const change of changes) {
    const parties = [subjectOf(change), change.sender, change.id];
    const reachesFurther =
      ((change.kind === "message" || change.kind === "own") &&
        commandIn({ ...change, kind: "message" }, context.settings)) ||
      (context.settings.selfChat && isSelfChat(context, change)) ||
      context.settings.personAt.has(change.sender);
    if (!involved || reachesFurther || parties.some((party) => involved?.has(party))) {
      runs.push([]);
      involved = reachesFurther ? undefined : new Set();
    }
    runs.at(-1)?.push(change);
    for (const party of parties) involved?.add(party);
  }
  return runs;
}

async function store(
  tx: Sql,
  context: AccountContext,
  { change, before, byOwner, command, state, reason, detail, recorded }: Admitted,
): Promise<void> {
  const binding = context.binding.id;
  const said = change.kind === "message" ? change : undefined;
  const mentionsUs = said?.mentions?.some((address) => isOwnAddress(context, change.chat, address)) || undefined;
  const message = await insertMessage<Received>(tx, {
    scope: inboxScope(binding),
    key: change.id,
    direction: "in",
    binding,
    chat: change.chat.id,
    kind: change.kind,
    origin: "person",
    subject: subjectOf(change),
    sender: change.sender,
    state,
    reason,
    detail,
    freshAt: change.at,
    fingerprint: said?.fingerprint,
    body: { change: said ? { ...said, mentions: undefined } : change, before, byOwner, command, mentionsUs },
  });
  if (message && recorded) await recordIncoming(tx, { binding, message }, change, byOwner);
}

function normalised(change: Incoming, { settings }: AccountContext): Incoming {
  const { kind, chat } = change;
  // The account's own message stands in a DM under the person that it went to.
  const sender = kind !== "own" ? change.sender : chat.type === "dm" ? peerOf(chat.guid) || change.sender : "";
  const common = {
    sender: normaliseAddress(sender, settings.region),
    at: Number.isSafeInteger(Math.round(change.at)) ? Math.round(change.at) : Date.now(),
  };
  return "text" in change
    ? { ...change, ...common, text: shorten(change.text ?? "", limits.textLength) }
    : { ...change, ...common };
}
