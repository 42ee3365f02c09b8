/** Commands by text. None is passed to the model. */

import type { Account } from "../accounts/context.js";
import type { AccountState } from "../accounts/health.js";
import type { AccountSettings } from "../config/account.js";
import { identityOf } from "../conversations/chat-id.js";
import type { Conversation } from "../conversations/conversation.js";
import { conversationOf } from "../conversations/conversation.js";
import { knownConversation, subjectNamed } from "../conversations/naming.js";
import { sendNotice } from "../conversations/notices.js";
import { allowSender, blockSender } from "../operations/decide-sender.js";
import { handBack } from "../operations/hand-back.js";
import type { Actor } from "../operations/operation.js";
import { IN_OWN_CHAT } from "../operations/operation.js";
import { stopAnswer } from "../operations/stop-answer.js";
import type { Message } from "../provider/changes.js";
import { isCarriers } from "../provider/imessage.js";
import { audit } from "../store/audit.js";
import { getBinding } from "../store/bindings.js";
import type { Tx } from "../store/events.js";
import type { Subject } from "../store/ids.js";
import { backlog, listMessages } from "../store/reports.js";
import { listSenders } from "../store/senders.js";
import type { Sql } from "../store/sql.js";
import { UserError } from "../support/errors.js";
import { limits } from "../support/limits.js";
import { keyword } from "../support/text.js";
import { inside } from "../text/notes.js";

const GROUPS_NAMED = 5;

export interface Command {
  name: keyof typeof COMMANDS;
  argument: string;
}

export interface CommandSender {
  /** The GUID of their text. */
  key: string;
  isOwner: boolean;
  /** Where the owner alone reads. */
  inPrivate: Conversation | undefined;
}

interface Definition {
  help: string;
  /** The owner's are answered in private. */
  forOwner?: boolean;
  takesArgument?: boolean;
  /** It has a part in Talon, which the chat's lane does. */
  actsOnSession?: boolean;
  /** Gives its answer. */
  run(
    tx: Tx,
    here: Conversation,
    asked: CommandSender & { argument: string; actorFor(subject: Subject): Actor },
  ): Promise<string>;
}

const decide =
  (operation: typeof allowSender, done: string): Definition["run"] =>
  async (tx, here, { argument, actorFor }) => {
    const sender = await subjectNamed(tx, here, argument);
    await operation(tx, actorFor(sender.subject), here, sender);
    return `${done} ${sender.subject}.`;
  };

const COMMANDS = {
  new: {
    help: "/new forgets this conversation.",
    actsOnSession: true,
    // Its lane answers, once Talon has forgotten.
    run: (tx, here) => stopAnswer(tx, IN_OWN_CHAT, here).then(() => ""),
  },
  stop: {
    help: "/stop drops the answer that is under way.",
    actsOnSession: true,
    run: (tx, here) => stopAnswer(tx, IN_OWN_CHAT, here).then(() => "Stopped."),
  },
  help: {
    help: "/help shows this.",
    run: async (_tx, here, asked) => helpFor(asked.isOwner && asked.inPrivate?.chat === here.chat, here.settings),
  },
  status: { help: "/status shows what is waiting.", forOwner: true, run: (tx, here) => statusOf(tx, here) },
  allow: {
    help: "/allow <number or group> lets them in.",
    forOwner: true,
    takesArgument: true,
    run: decide(allowSender, "Allowed"),
  },
  block: {
    help: "/block <number or group> keeps them out.",
    forOwner: true,
    takesArgument: true,
    run: decide(blockSender, "Blocked"),
  },
  handback: {
    help: "/handback <number or group> gives a chat back to the agent.",
    forOwner: true,
    takesArgument: true,
    async run(tx, here, { argument, actorFor }) {
      const chat = argument ? await knownConversation(tx, here, argument) : here;
      await handBack(tx, actorFor(chat.subject), chat);
      return chat.pausedFor
        ? `The chat with ${chat.subject} is handed back, and is still paused. Resume it in the console.`
        : `The agent has ${chat.subject} again.`;
    },
  },
} satisfies Record<string, Definition>;

function helpFor(isOwner: boolean, { optOut }: AccountSettings): string {
  const all: Definition[] = Object.values(COMMANDS);
  const helpOf = (each: Definition): string =>
    each === COMMANDS.stop && optOut && !isOwner ? "/stop or STOP ends all texts to you." : each.help;
  return ["You can text these:", ...all.filter(({ forOwner }) => isOwner || !forOwner).map(helpOf)].join("\n");
}

async function statusOf(sql: Sql, { binding: { id, accountId, tenant }, settings }: Account): Promise<string> {
  const { health } = await getBinding(sql, id);
  const { detail, talon, answers }: Partial<AccountState> = JSON.parse(health ?? "{}");
  const count = async (state: "queued" | "dead"): Promise<number> =>
    (await backlog(sql, state)).reduce(
      (sum, each) => sum + (each.accountId === accountId && each.tenant === tenant ? each.count : 0),
      0,
    );
  const drafts = await listMessages(sql, { bindings: [id], state: "queued", hold: "review", limit: limits.pageSize });
  const strangers = (await listSenders(sql, [id], { limit: limits.pageSize })).filter(
    ({ decision }) => decision === "waiting",
  );
  return [
    `Line: ${detail ?? "Starting."}`,
    `Talon: ${(talon ?? answers)?.detail ?? "Reachable."}`,
    `Queued: ${await count("queued")}. Drafts: ${drafts.length}. Dead letters: ${await count("dead")}. Strangers: ${strangers.length}.`,
    ...strangers
      .filter(({ subject }) => identityOf(settings, subject).type === "group")
      .slice(0, GROUPS_NAMED)
      .map(({ subject, name }) => `A group that is not let in: ${inside(name || subject)}`),
  ].join("\n");
}

/** Undefined for any other text, also one that starts with a slash. */
export function commandIn({ text, attachments, chat }: Message, settings: AccountSettings): Command | undefined {
  if (!settings.commands || attachments.length > 0) return undefined;
  const [, call = "", word = "", rest = ""] =
    /^(?:([^/]{1,80})[\s,:])?\/([a-z]+)(\s.{0,200})?$/i.exec(text.trim()) ?? [];
  // Where the agent must be called, people call it before a command too.
  const wakeWords = [...settings.groups.wakeWords, ...(chat.type === "dm" ? settings.dms.wakeWords : [])];
  if (
    call &&
    !wakeWords.some((each) => (keyword(each) || each) === (keyword(call).replace(/^(hey|hi|ok) /, "") || call.trim()))
  )
    return undefined;
  const name = word.toLowerCase() as Command["name"];
  const definition: Definition | undefined = Object.hasOwn(COMMANDS, name) ? COMMANDS[name] : undefined;
  return definition && (definition.takesArgument || !rest) ? { name, argument: rest.trim() } : undefined;
}

export function actsOnSession({ name }: Command): boolean {
  return "actsOnSession" in COMMANDS[name];
}

/** Why this sender may not use it here, in words for them. */
export function whyNotUse(
  command: Command,
  here: Conversation,
  { isOwner, service }: { isOwner: boolean; service?: string },
): string | undefined {
  if (isOwner) return undefined;
  if (here.kind === "group" || "forOwner" in COMMANDS[command.name])
    return "Only the owner can use that, over iMessage.";
  // The sender of an SMS can be forged, and must have no power over what was said in iMessages.
  return actsOnSession(command) && isCarriers(service) && here.authenticated
    ? "That works only over iMessage."
    : undefined;
}

export async function runCommand(
  tx: Tx,
  here: Conversation,
  { name, argument }: Command,
  sender: CommandSender,
): Promise<void> {
  const { run, forOwner }: Definition = COMMANDS[name];
  const actorFor = (subject: Subject): Actor => ({
    scope: sender.isOwner ? "operate" : "chat",
    audit: (_tx, tenant) =>
      audit(tx, {
        actor: `the owner, by text${sender.inPrivate ? ` (${sender.inPrivate.subject})` : ""}`,
        tenant,
        action: `/${name}`,
        target: `accountId=${here.binding.accountId} subject=${subject}`,
      }),
  });
  const text = await run(tx, here, { ...sender, argument, actorFor }).catch((error: unknown) => {
    if (error instanceof UserError) return error.message;
    throw error;
  });
  const to = forOwner ? sender.inPrivate : here;
  // Read again, as the command may have changed it.
  if (text && to)
    await sendNotice(tx, await conversationOf(tx, to, { chat: to.chat, subject: to.subject }), {
      key: sender.key,
      text,
    });
}
