/** What is to become of the owner's own messages, and of commands. */

import type { AccountContext } from "../accounts/context.js";
import { isShared } from "../config/account.js";
import { type Command, commandIn, mayUse, runCommand } from "../conversations/commands.js";
import { conversationOf, conversationWith, subjectOf } from "../conversations/conversation.js";
import { gate, type Standing } from "../conversations/gate.js";
import { withoutContent } from "../conversations/inbox.js";
import { ownerTakesOver } from "../conversations/modes.js";
import { sendNotice } from "../conversations/notices.js";
import { spokenAndTyped } from "../conversations/record.js";
import type { Message, OwnMessage } from "../provider/changes.js";
import type { ChatId } from "../store/ids.js";
import { hasFingerprint } from "../store/messages.js";
import type { Sql } from "../store/sql.js";
import { isSelfChat, pairNoteToSelf } from "./authorship.js";
import { type Admitted, onlyRecorded, skipped } from "./verdict.js";
import { wakeWordPattern } from "./wake-words.js";

/** For a message of the account's that is not ours, in a chat that is let in. */
export async function classifyOwnMessage(
  tx: Sql,
  context: AccountContext,
  change: Message | OwnMessage,
): Promise<Admitted | undefined> {
  const { binding, settings } = context;
  const inSelfChat = isSelfChat(context, change);
  // Without `selfChat`, only its received row counts, as anyone's text.
  if (inSelfChat && !settings.selfChat) return undefined;
  const said: Message = { ...change, kind: "message" };
  const { fingerprint, isTwin } = inSelfChat
    ? await pairNoteToSelf(tx, binding.id, said, change.kind === "own")
    : {
        fingerprint: said.fingerprint,
        isTwin: said.fingerprint && (await hasFingerprint(tx, binding.id, said.fingerprint)),
      };
  const message = { ...said, fingerprint };
  if (isTwin) return skipped(withoutContent(message), "twin");
  if (message.ignoredAs) return { ...onlyRecorded(message, message.ignoredAs), byOwner: true };

  const command = await classifyCommand(tx, context, { message, byOwner: true });
  if (command) return command;
  const { dms, groups, ownMessages } = settings;
  const callsAgent =
    isShared(settings) &&
    wakeWordPattern([...dms.wakeWords, ...groups.wakeWords]).test(spokenAndTyped(message).normalize());
  if (inSelfChat || callsAgent) return { change: message, state: "queued", recorded: true, byOwner: true };
  const here = conversationOf(context, { chat: message.chat.id, subject: subjectOf(message) });
  return {
    ...onlyRecorded(message, "own_message"),
    byOwner: true,
    effect: ownMessages === "takeover" ? () => ownerTakesOver(tx, here, message.at) : undefined,
  };
}

/** Undefined unless the message is a command. While a person has the chat, only the owner's are. */
export async function classifyCommand(
  tx: Sql,
  context: AccountContext,
  { message, byOwner, standing = "agent" }: { message: Message; byOwner?: boolean; standing?: Standing },
): Promise<Admitted | undefined> {
  const { id: key, chat, sender, ignoredAs } = message;
  const command = commandIn(message, context.settings);
  if (!command || ignoredAs) return undefined;
  // The sender of an SMS can be forged.
  const isOwner = byOwner || (context.settings.owner.includes(sender) && chat.service?.toLowerCase() === "imessage");
  if (!isOwner && gate(standing, "person") === "withhold") return undefined;
  const here = conversationOf(context, { chat: chat.id, subject: subjectOf(message) });
  if (!mayUse(command, { isOwner, inGroup: chat.type === "group" })) {
    const refuse = (): Promise<ChatId[]> =>
      sendNotice(tx, here, { key, text: "Only the owner can use that, over iMessage." });
    return { ...onlyRecorded(message, "command_refused"), effect: chat.type === "dm" ? refuse : undefined };
  }
  const ownersAddress = byOwner ? (chat.ownAddress ?? context.ownAddresses[0]) : sender;
  const isPrivate = byOwner ? isSelfChat(context, message) : chat.type === "dm";
  const inPrivate = isPrivate ? here : ownersAddress ? await conversationWith(tx, context, ownersAddress) : undefined;
  return {
    ...onlyRecorded(message, "command"),
    ...restInTalon(command),
    byOwner,
    effect: () => runCommand(tx, here, command, { key, isOwner, inPrivate }),
  };
}

function restInTalon({ name }: Command): Partial<Admitted> {
  return name === "new" || name === "stop" ? { state: "queued", command: name } : {};
}
