import type { AccountContext } from "../accounts/context.js";
import { normaliseAddress } from "../provider/address.js";
import type { Edit, Incoming, Message, Reaction, Unsend } from "../provider/changes.js";
import { bubbleInDoubt, findBubble, wasSent } from "../store/bubbles.js";
import { inboxScope, insertMessage, replaceBody, updateMessage } from "../store/messages.js";
import type { Sql } from "../store/sql.js";
import type { MessageState } from "../store/tables.js";
import { limits } from "../support/limits.js";
import { shorten } from "../support/text.js";
import { SECOND } from "../support/time.js";
import { accessOf, listStranger, rememberChat, withoutContent } from "./access.js";
import { findReceived, type Received, textOf } from "./inbox.js";

const ECHO_WINDOW_MS = 10 * SECOND;
/** Someone else may well write "ok" just after we did. */
const SHORTEST_FOREIGN_ECHO = 20;

export interface Admitted extends Received {
  state: MessageState;
  reason?: string;
  detail?: string;
}

type Context = Pick<AccountContext, "binding" | "settings" | "ownAddresses">;

/** Stores each change that is new, with what is to become of it. Whatever is not forwarded has a reason. */
export async function admit(tx: Sql, context: Context, changes: Incoming[]): Promise<Admitted[]> {
  const binding = context.binding.id;
  const stored: Admitted[] = [];
  const activeChats = new Map<string, Incoming>();
  for (const raw of changes) {
    if (await findReceived(tx, binding, raw.id)) continue;
    const admitted = await judge(tx, context, normalised(raw, context));
    const { change, before, ...verdict } = admitted;
    const row = { scope: inboxScope(binding), key: change.id, binding, chat: change.chat.id, freshAt: change.at };
    await insertMessage<Received>(tx, { ...row, ...verdict, direction: "in", body: { change, before } });
    if (verdict.state === "queued") activeChats.set(change.chat.id, change);
    stored.push(admitted);
  }
  for (const change of activeChats.values()) await rememberChat(tx, binding, change);
  return stored;
}

function normalised(change: Incoming, { settings }: Context): Incoming {
  const common = {
    sender: normaliseAddress(change.sender, settings.region),
    at: Number.isSafeInteger(Math.round(change.at)) ? Math.round(change.at) : Date.now(),
  };
  return "text" in change
    ? { ...change, ...common, text: shorten(change.text, limits.textLength) }
    : { ...change, ...common };
}

async function judge(tx: Sql, context: Context, change: Incoming): Promise<Admitted> {
  const { binding, settings } = context;
  if (change.at < binding.notBefore) {
    const chat = { id: "", guid: "", type: change.chat.type };
    return skipped(
      { kind: "unsupported", what: "", id: change.id, at: change.at, sender: "", chat },
      "before_transfer",
    );
  }
  if (change.kind === "unsupported") return { ...skipped(change, "unsupported"), detail: change.what };
  if (change.kind === "message" && (await isEcho(tx, context, change))) return skipped(change, "echo");

  const access = await accessOf(tx, binding.id, settings, change);
  if (access === "blocked") return skipped(withoutContent(change), "blocked");
  if (change.kind === "edit" || change.kind === "unsend")
    return judgeRevision(tx, context, change, access === "allowed");
  if (access === "stranger") {
    const held = change.kind === "message" && (await listStranger(tx, binding.id, change));
    return held ? { change, state: "held", reason: "not_allowed" } : skipped(withoutContent(change), "not_allowed");
  }

  if (change.kind === "message") {
    return change.text.trim() || change.attachments.length > 0 ? { change, state: "queued" } : skipped(change, "empty");
  }
  const startsTurn = change.kind === "reaction" && (await reactionStartsTurn(tx, context, change));
  return startsTurn ? { change, state: "queued" } : { change, state: "context", reason: "starts_no_turn" };
}

function skipped(change: Incoming, reason: string): Admitted {
  return { change, state: "skipped", reason };
}

/** When the owner texts the account's own address, each of our replies comes back as incoming. */
async function isEcho(tx: Sql, { binding, ownAddresses, settings }: Context, message: Message): Promise<boolean> {
  const { chat, sender, text, at } = message;
  const fromOurselves = [chat.ownAddress, ...ownAddresses].some((own) => own && normaliseAddress(own) === sender);
  if (!fromOurselves && [...text].length < SHORTEST_FOREIGN_ECHO) return false;
  const [place, words] = [{ binding: binding.id, chat: chat.id }, text.trim()];
  // An echo can arrive before the provider answers, and such a bubble may go at any time within its wait.
  const going = await bubbleInDoubt(tx, place);
  if (going?.text === words && at - ECHO_WINDOW_MS <= going.begunAt + settings.sendSettleMs) return true;
  return wasSent(tx, place, words, { from: at - ECHO_WINDOW_MS, to: at + ECHO_WINDOW_MS });
}

async function reactionStartsTurn(tx: Sql, { binding, settings }: Context, reaction: Reaction): Promise<boolean> {
  return (
    settings.tapbacksStartTurns &&
    !reaction.removed &&
    (await findBubble(tx, binding.id, reaction.target)) !== undefined
  );
}

/** Until the agent has been told of a message, an edit or an unsend just changes it. */
async function judgeRevision(
  tx: Sql,
  { binding }: Context,
  change: Edit | Unsend,
  allowed: boolean,
): Promise<Admitted> {
  const target = await findReceived(tx, binding.id, change.target);
  const original = target?.body.change;
  if (!target || original?.kind !== "message" || target.state === "skipped" || target.chat !== change.chat.id) {
    return skipped(withoutContent(change), "target_not_forwarded");
  }
  const before = textOf(target);
  if (change.kind === "edit" && change.text === before) return skipped(withoutContent(change), "unchanged");

  const body = { change: change.kind === "edit" ? { ...original, text: change.text } : withoutContent(original) };
  const untold = target.progress === null && target.state !== "merged";
  if (untold) {
    await updateMessage(tx, target, change.kind === "edit" ? { body } : { body, state: "skipped", reason: "unsent" });
    return { change: withoutContent(change), state: "merged", reason: "applied" };
  }
  await replaceBody(tx, target.id, body);
  const revision = { ...change, sender: change.sender || original.sender };
  return allowed ? { change: revision, before, state: "queued" } : skipped(withoutContent(change), "not_allowed");
}
