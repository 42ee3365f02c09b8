import type { Account, ProviderSide } from "../accounts/context.js";
import { rememberChat, subjectOf } from "../conversations/conversation.js";
import { findReceived, type Received, textOf, withoutContent } from "../conversations/inbox.js";
import { accessOf, listStranger, trimWaitingList } from "../conversations/people.js";
import { entryIn, recordIncoming, revise } from "../conversations/record.js";
import { normaliseAddress } from "../provider/address.js";
import type { Edit, Incoming, Message, Reaction, Unsend, Vote } from "../provider/changes.js";
import { hasFingerprint, inboxScope, insertMessage, replaceBody, updateMessage } from "../store/messages.js";
import { trimContext } from "../store/queues.js";
import type { Sql } from "../store/sql.js";
import type { MessageState } from "../store/tables.js";
import { limits } from "../support/limits.js";
import { shorten } from "../support/text.js";
import { isEcho, isOwnAddress } from "./echo.js";
import { asTapback } from "./sms-tapback.js";

export interface Admitted {
  change: Incoming;
  before?: string;
  state: MessageState;
  reason?: string;
  detail?: string;
  /** It was said in a chat that is let in. */
  recorded?: boolean;
}

type Context = Account & ProviderSide;

/** Stores each change that is new, with what is to become of it. Whatever is not forwarded has a reason. */
export async function admit(tx: Sql, context: Context, changes: Incoming[]): Promise<Admitted[]> {
  const binding = context.binding.id;
  const stored: Admitted[] = [];
  for (const raw of changes) {
    if (raw.kind === "own" || (await findReceived(tx, binding, raw.id))) continue;
    const admitted = await judge(tx, context, normalised(raw, context));
    const { change, before, recorded, ...verdict } = admitted;
    const mentionsUs =
      change.kind === "message" && change.mentions?.some((address) => isOwnAddress(context, change.chat, address));
    const message = await insertMessage<Received>(tx, {
      ...{
        scope: inboxScope(binding),
        key: change.id,
        direction: "in",
        binding,
        chat: change.chat.id,
        freshAt: change.at,
      },
      ...{ kind: change.kind, origin: "person", subject: subjectOf(change), sender: change.sender, ...verdict },
      fingerprint: change.kind === "message" ? change.fingerprint : undefined,
      body: { change, before, mentionsUs: mentionsUs || undefined },
    });
    if (message && recorded) await recordIncoming(tx, { binding, message }, change);
    stored.push(admitted);
  }

  const latestByChat = (keep: (admitted: Admitted) => unknown): Incoming[] => [
    ...new Map(stored.filter(keep).map(({ change }) => [change.chat.id, change])).values(),
  ];
  for (const change of latestByChat(({ state, change }) => state === "queued" && change.kind === "message"))
    await rememberChat(tx, binding, change, context.connection.can?.(change.chat));
  for (const { chat } of latestByChat(({ state }) => state === "context"))
    await trimContext(tx, { binding, direction: "in", chat: chat.id }, limits.earlierLines);
  if (stored.some(({ state }) => state === "held")) await trimWaitingList(tx, binding);
  return stored;
}

function normalised(change: Incoming, { settings }: Context): Incoming {
  const common = {
    sender: normaliseAddress(change.sender, settings.region),
    at: Number.isSafeInteger(Math.round(change.at)) ? Math.round(change.at) : Date.now(),
  };
  return "text" in change
    ? { ...change, ...common, text: shorten(change.text ?? "", limits.textLength) }
    : { ...change, ...common };
}

async function judge(tx: Sql, context: Context, change: Incoming): Promise<Admitted> {
  const { binding } = context;
  if (change.at < binding.notBefore) {
    const chat = { id: "", guid: "", type: change.chat.type };
    return skipped(
      { kind: "unsupported", what: "", id: change.id, at: change.at, sender: "", chat },
      "before_transfer",
    );
  }
  if (change.kind === "unsupported") return { ...skipped(change, "unsupported"), detail: change.what };
  const notNew = change.kind === "message" && (await whyNotNew(tx, context, change));
  if (notNew) return skipped(withoutContent(change), notNew);

  const access = await accessOf(tx, context, change);
  if (access === "blocked") return skipped(withoutContent(change), "blocked");
  if (change.kind === "edit" || change.kind === "unsend")
    return judgeRevision(tx, context, change, access === "allowed");
  if (change.kind === "message" && change.ignoredAs)
    return access === "allowed"
      ? { ...skipped(change, change.ignoredAs), recorded: true }
      : skipped(withoutContent(change), change.ignoredAs);
  if (access === "stranger") {
    const held = change.kind === "message" && (await listStranger(tx, binding.id, change));
    return held ? { change, state: "held", reason: "not_allowed" } : skipped(withoutContent(change), "not_allowed");
  }

  if (change.kind === "message" && !change.text.trim() && !change.card && change.attachments.length === 0)
    return skipped(change, "empty");
  const tapback = change.kind === "message" && (await asTapback(tx, binding.id, change));
  if (tapback) return recorded(tapback, await reactionStartsTurn(tx, context, tapback));
  if (change.kind === "vote") return judgeVote(tx, context, change);
  const startsTurn =
    change.kind === "message" || (change.kind === "reaction" && (await reactionStartsTurn(tx, context, change)));
  return recorded(change, startsTurn);
}

function recorded(change: Incoming, startsTurn: boolean): Admitted {
  return {
    change,
    recorded: true,
    ...(startsTurn ? { state: "queued" } : { state: "context", reason: "starts_no_turn" }),
  };
}

/** A vote names its option only by an id, so only a poll of ours can be understood. */
async function judgeVote(tx: Sql, { binding }: Context, vote: Vote): Promise<Admitted> {
  const poll = await entryIn(tx, { binding: binding.id, chat: vote.chat.id }, vote.target);
  if (poll?.kind !== "poll") return { ...skipped(vote, "unsupported"), detail: "a vote in someone else's poll" };
  const options = poll.text.split("\n").slice(1);
  return recorded({ ...vote, text: options[poll.extras.optionIds?.indexOf(vote.optionId) ?? -1] }, !vote.removed);
}

function skipped(change: Incoming, reason: string): Admitted {
  return { change, state: "skipped", reason };
}

async function whyNotNew(tx: Sql, context: Context, message: Message): Promise<string | undefined> {
  if (message.ignoredAs === "before_start") return message.ignoredAs;
  if (message.fingerprint && (await hasFingerprint(tx, context.binding.id, message.fingerprint))) return "twin";
  return (await isEcho(tx, context, message)) ? "echo" : undefined;
}

async function reactionStartsTurn(
  tx: Sql,
  { binding, settings }: Context,
  { chat, target, removed }: Reaction,
): Promise<boolean> {
  if (!settings.tapbacksStartTurns || removed) return false;
  return ((await entryIn(tx, { binding: binding.id, chat: chat.id }, target))?.author ?? "person") !== "person";
}

/** Until a message's turn is fixed, an edit or an unsend just changes it. After that it is news of its own. */
async function judgeRevision(
  tx: Sql,
  { binding }: Context,
  change: Edit | Unsend,
  allowed: boolean,
): Promise<Admitted> {
  const target = await findReceived(tx, binding.id, change.target);
  const original = target?.body.change;
  if (!target || original?.kind !== "message" || target.chat !== change.chat.id)
    return skipped(withoutContent(change), "target_not_forwarded");
  const [before, text] = [textOf(target.body), change.kind === "edit" ? change.text : undefined];
  if (text === before) return skipped(withoutContent(change), "unchanged");

  // What has been wiped must not come back.
  if (!target.wiped) {
    const entry = await entryIn(tx, { binding: binding.id, chat: target.chat }, target.key);
    if (entry) await revise(tx, entry, { text, at: change.at });
  }
  const now =
    text === undefined || target.wiped || target.state === "skipped" ? withoutContent(original) : { ...original, text };
  const body = { ...target.body, change: now };
  if (target.progress === null && target.state !== "merged") {
    const isDropped = text === undefined && target.state !== "skipped";
    await updateMessage(tx, target, isDropped ? { body, state: "skipped", reason: "unsent" } : { body });
    return target.state === "skipped"
      ? skipped(withoutContent(change), "target_not_forwarded")
      : { change: withoutContent(change), state: "merged", reason: "applied" };
  }
  await replaceBody(tx, target.id, { ...body, revised: true });
  const revision = { ...change, sender: change.sender || original.sender };
  return allowed ? { change: revision, before, state: "queued" } : skipped(withoutContent(change), "not_allowed");
}
