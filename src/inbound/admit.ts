import type { Account, ProviderSide } from "../accounts/context.js";
import { rememberChat, subjectOf } from "../conversations/conversation.js";
import type { Received } from "../conversations/inbox.js";
import { trimWaitingList } from "../conversations/people.js";
import { recordIncoming } from "../conversations/record.js";
import { normaliseAddress } from "../provider/address.js";
import type { Incoming } from "../provider/changes.js";
import { peerOf } from "../provider/imessage.js";
import { updateChat } from "../store/chats.js";
import type { ChatId } from "../store/ids.js";
import { inboxScope, insertMessage } from "../store/messages.js";
import { trimContext } from "../store/queues.js";
import type { Sql } from "../store/sql.js";
import { limits } from "../support/limits.js";
import { shorten } from "../support/text.js";
import { isOwnAddress } from "./echo.js";
import { judge } from "./judge.js";
import type { Admitted } from "./verdict.js";

type Context = Account & ProviderSide;

/** Stores each change that is new, with what is to become of it. `woken` are the chats that this gave other work. */
export async function admit(
  tx: Sql,
  context: Context,
  changes: Incoming[],
): Promise<{ stored: Admitted[]; woken: ChatId[] }> {
  const binding = context.binding.id;
  const [stored, woken]: [Admitted[], ChatId[]] = [[], []];
  for (const change of changes) {
    const admitted = await judge(tx, context, normalised(change, context));
    if (!admitted) continue;
    await store(tx, context, admitted);
    stored.push(admitted);
    woken.push(...((await admitted.effect?.()) ?? []));
  }

  const latestByChat = (keep: (admitted: Admitted) => unknown): Incoming[] => [
    ...new Map(stored.filter(keep).map(({ change }) => [change.chat.id, change])).values(),
  ];
  for (const change of latestByChat(
    ({ recorded, change }) => recorded && change.kind === "message" && !change.ignoredAs,
  ))
    await rememberChat(tx, binding, change, context.connection.can?.(change.chat));
  for (const { recorded, change } of stored)
    if (recorded && change.kind === "group" && change.change === "renamed")
      await updateChat(tx, binding, change.chat.id, { name: change.subject || null });
  for (const { chat } of latestByChat(({ state }) => state === "context"))
    await trimContext(tx, { binding, direction: "in", chat: chat.id }, limits.earlierLines);
  if (stored.some(({ reason }) => reason === "not_allowed")) await trimWaitingList(tx, binding);
  return { stored, woken };
}

async function store(
  tx: Sql,
  context: Context,
  { change, before, byOwner, command, state, reason, detail, recorded }: Admitted,
): Promise<void> {
  const binding = context.binding.id;
  const said = change.kind === "message" ? change : undefined;
  const mentionsUs = said?.mentions?.some((address) => isOwnAddress(context, change.chat, address)) || undefined;
  const message = await insertMessage<Received>(tx, {
    ...{ scope: inboxScope(binding), key: change.id, direction: "in", binding, chat: change.chat.id },
    ...{ kind: change.kind, origin: "person", subject: subjectOf(change), sender: change.sender },
    ...{ state, reason, detail, freshAt: change.at, fingerprint: said?.fingerprint },
    body: { change: said ? { ...said, mentions: undefined } : change, before, byOwner, command, mentionsUs },
  });
  if (message && recorded) await recordIncoming(tx, { binding, message }, change, byOwner);
}

function normalised(change: Incoming, { settings }: Context): Incoming {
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
