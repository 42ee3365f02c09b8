/** Decides what is to become of each change in a provider's log. */

import type { AccountContext } from "../accounts/context.js";
import { commandIn } from "../conversations/commands.js";
import { conversationOf, standingFrom, subjectOf } from "../conversations/conversation.js";
import { gate } from "../conversations/gate.js";
import { findReceived, withoutContent } from "../conversations/inbox.js";
import { chatsIn } from "../conversations/joining.js";
import { hint, notifyOwners } from "../conversations/notices.js";
import { optIn, optOut, optOutKeyword } from "../conversations/opt-out.js";
import { type Access, accessOf, listStranger } from "../conversations/people.js";
import { entryIn } from "../conversations/record.js";
import type { Incoming, Message, Reaction, Vote } from "../provider/changes.js";
import { isOurs } from "../store/entries.js";
import type { ChatId } from "../store/ids.js";
import { hasFingerprint } from "../store/messages.js";
import { pageEntries } from "../store/search.js";
import type { Sql } from "../store/sql.js";
import { limits } from "../support/limits.js";
import { inside } from "../text/notes.js";
import { cameFromUs, isSelfChat } from "./authorship.js";
import { classifyCommand, classifyOwnMessage } from "./classify-owner.js";
import { classifyRevision } from "./classify-revision.js";
import { isEcho } from "./echo.js";
import { asTapback } from "./sms-tapback.js";
import { type Admitted, onlyRecorded, skipped } from "./verdict.js";

/** Undefined for what is not stored at all: a repeat, our own message, and what an erased person wrote before. */
export async function classify(tx: Sql, context: AccountContext, change: Incoming): Promise<Admitted | undefined> {
  const { binding, settings } = context;
  const isNoteToSelf = settings.selfChat && isSelfChat(context, change);
  const isOwn = change.kind === "own" || (change.kind === "message" && isNoteToSelf);
  if (isOwn && (await cameFromUs(tx, context, { ...change, kind: "message" }))) return undefined;
  if (await findReceived(tx, binding.id, change.id)) return undefined;
  if (change.at < binding.notBefore) {
    const chat = { id: "", guid: "", type: change.chat.type };
    return skipped(
      { kind: "unsupported", what: "", id: change.id, at: change.at, sender: "", chat },
      "before_transfer",
    );
  }
  const { rules, ...found } = await accessOf(tx, context, change);
  const access = isNoteToSelf && found.access === "stranger" ? "allowed" : found.access;
  if (change.at <= (rules.erasedAt ?? -1)) return undefined;
  if (isOwn) return access === "allowed" ? classifyOwnMessage(tx, context, change) : undefined;

  const standing = standingFrom(rules, settings, { writtenAt: change.at });
  const notNew = change.kind === "message" && (await whyNotNew(tx, context, change));
  if (notNew) return skipped(withoutContent(change), notNew);
  if (change.kind === "message") {
    // An owner's `/stop` is the command. A customer's means what STOP does.
    const isOwnersCommand = settings.owner.includes(change.sender) && commandIn(change, settings);
    const keyword = !isOwnersCommand && optOutKeyword(change, settings, rules);
    if (keyword) return classifyOptOut(tx, context, { change, keyword, access });
    const command = access === "allowed" && (await classifyCommand(tx, context, { message: change, standing }));
    if (command) return command;
  }
  const admitted = await classifyContent(tx, context, change, access);
  // Decided now, so that it gets no read mark, and is not answered if the chat is handed back a moment later.
  const isHeldBack = admitted.state === "queued" && gate(standing, "person") === "withhold";
  return isHeldBack ? { ...admitted, state: "skipped", reason: standing } : admitted;
}

/** It holds whoever wishes it. But a stranger gets silence, unless we have written to them. */
function classifyOptOut(
  tx: Sql,
  context: AccountContext,
  { change, keyword, access }: { change: Incoming; keyword: "opt_out" | "opt_in"; access: Access },
): Admitted {
  const conversation = conversationOf(context, { chat: change.chat.id, subject: change.sender });
  const effect = async (): Promise<ChatId[]> => {
    const said = await pageEntries(tx, {
      binding: context.binding.id,
      chats: await chatsIn(tx, conversation),
      limit: 1,
    });
    return (keyword === "opt_in" ? optIn : optOut)(tx, conversation, said.length > 0 ? change.id : undefined);
  };
  return {
    ...(access === "allowed" ? onlyRecorded(change, keyword) : skipped(withoutContent(change), keyword)),
    effect,
  };
}

async function classifyContent(tx: Sql, context: AccountContext, change: Incoming, access: Access): Promise<Admitted> {
  if (change.kind === "unsupported") return { ...skipped(change, "unsupported"), detail: change.what };
  if (access === "blocked") return skipped(withoutContent(change), "blocked");
  if (change.kind === "edit" || change.kind === "unsend")
    return classifyRevision(tx, context, change, access === "allowed");
  if (change.kind === "message" && change.ignoredAs)
    return access === "allowed"
      ? onlyRecorded(change, change.ignoredAs)
      : skipped(withoutContent(change), change.ignoredAs);
  if (access === "stranger") return classifyFromStranger(tx, context, change);
  if (change.kind === "message" && !change.text.trim() && !change.card && change.attachments.length === 0)
    return skipped(change, "empty");
  const tapback = change.kind === "message" && (await asTapback(tx, context.binding.id, change));
  if (tapback) return recorded(tapback, await reactionStartsTurn(tx, context, tapback));
  if (change.kind === "vote") return classifyVote(tx, context, change);
  const startsTurn =
    change.kind === "message" || (change.kind === "reaction" && (await reactionStartsTurn(tx, context, change)));
  return recorded(change, startsTurn);
}

async function classifyFromStranger(tx: Sql, context: AccountContext, change: Incoming): Promise<Admitted> {
  const count = change.kind === "message" ? await listStranger(tx, context.binding.id, change) : Infinity;
  const isHeld = context.settings.keepStrangerTexts && count <= limits.heldPerSender;
  const who = inside(subjectOf(change), 200);
  const missed = `${change.chat.type === "group" ? "The group " : ""}${who} has written, and is not let in.${hint(context, `/allow ${who}`, `/block ${who}`)}`;
  return {
    ...(isHeld ? { change, state: "held", reason: "not_allowed" } : skipped(withoutContent(change), "not_allowed")),
    effect: count === 1 ? () => notifyOwners(tx, context, "stranger", { text: missed }) : undefined,
  };
}

function recorded(change: Incoming, startsTurn: boolean): Admitted {
  return {
    change,
    recorded: true,
    ...(startsTurn ? { state: "queued" } : { state: "context", reason: "starts_no_turn" }),
  };
}

/** A vote names its option only by an id, so only a poll of ours can be understood. */
async function classifyVote(tx: Sql, { binding }: AccountContext, vote: Vote): Promise<Admitted> {
  const poll = await entryIn(tx, { binding: binding.id, chat: vote.chat.id }, vote.target);
  if (poll?.kind !== "poll") return { ...skipped(vote, "unsupported"), detail: "a vote in someone else's poll" };
  const options = poll.text.split("\n").slice(1);
  return recorded({ ...vote, text: options[poll.extras.optionIds?.indexOf(vote.optionId) ?? -1] }, !vote.removed);
}

async function whyNotNew(tx: Sql, context: AccountContext, message: Message): Promise<string | undefined> {
  if (message.ignoredAs === "before_start") return message.ignoredAs;
  if (message.fingerprint && (await hasFingerprint(tx, context.binding.id, message.fingerprint))) return "twin";
  return (await isEcho(tx, context, message)) ? "echo" : undefined;
}

async function reactionStartsTurn(tx: Sql, context: AccountContext, reaction: Reaction): Promise<boolean> {
  // In the note-to-self chat it may be our own, come back.
  if (!context.settings.tapbacksStartTurns || reaction.removed || isSelfChat(context, reaction)) return false;
  const target = await entryIn(tx, { binding: context.binding.id, chat: reaction.chat.id }, reaction.target);
  return target !== undefined && isOurs(target);
}
