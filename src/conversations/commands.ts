/** Commands by text. None is passed to the model. */

import type { Account } from "../accounts/context.js";
import type { AccountState } from "../accounts/health.js";
import type { AccountSettings } from "../config/account.js";
import type { Message } from "../provider/changes.js";
import { isGroupId } from "../provider/imessage.js";
import { audit } from "../store/audit.js";
import { getBinding } from "../store/bindings.js";
import type { ChatId } from "../store/ids.js";
import { DRAFT } from "../store/queues.js";
import { backlog, listMessages } from "../store/reports.js";
import { listSenders } from "../store/senders.js";
import type { Sql } from "../store/sql.js";
import { UserError } from "../support/errors.js";
import { limits } from "../support/limits.js";
import { keyword } from "../support/text.js";
import { inside } from "../text/notes.js";
import type { Conversation } from "./conversation.js";
import { handBack, stopAnswering } from "./modes.js";
import { knownConversation, subjectNamed } from "./naming.js";
import { sendNotice } from "./notices.js";
import { allow, block } from "./people.js";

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
  /** Gives its answer, and the chats that it changed. */
  run(
    tx: Sql,
    here: Conversation,
    asked: CommandSender & { argument: string },
  ): Promise<[answer: string, changed?: ChatId[]]>;
}

const decide =
  (verb: typeof allow, done: string): Definition["run"] =>
  async (tx, here, { argument }) => {
    const subject = await subjectNamed(tx, here, argument);
    const affected = await verb(tx, here.binding.id, subject);
    return [`${done} ${subject}.`, affected.map(({ chat }) => chat)];
  };

const COMMANDS = {
  new: {
    help: "/new forgets this conversation.",
    // Its lane answers, once Talon has forgotten.
    run: async (tx, here) => ["", await stopAnswering(tx, here)],
  },
  stop: {
    help: "/stop drops the answer that is under way.",
    run: async (tx, here) => ["Stopped.", await stopAnswering(tx, here)],
  },
  help: {
    help: "/help shows this.",
    run: async (_tx, here, asked) => [helpFor(asked.isOwner && asked.inPrivate?.chat === here.chat)],
  },
  status: {
    help: "/status shows what is waiting.",
    forOwner: true,
    run: async (tx, here) => [await statusOf(tx, here)],
  },
  allow: {
    help: "/allow <number or group> lets them in.",
    forOwner: true,
    takesArgument: true,
    run: decide(allow, "Allowed"),
  },
  block: {
    help: "/block <number or group> keeps them out.",
    forOwner: true,
    takesArgument: true,
    run: decide(block, "Blocked"),
  },
  handback: {
    help: "/handback <number or group> gives a chat back to the agent.",
    forOwner: true,
    takesArgument: true,
    async run(tx, here, { argument }) {
      const chat = argument ? await knownConversation(tx, here, argument) : here;
      return [`The agent has ${chat.subject} again.`, await handBack(tx, chat)];
    },
  },
} satisfies Record<string, Definition>;

function helpFor(isOwner: boolean): string {
  const all: Definition[] = Object.values(COMMANDS);
  return ["You can text these:", ...all.filter(({ forOwner }) => isOwner || !forOwner).map(({ help }) => help)].join(
    "\n",
  );
}

async function statusOf(sql: Sql, { binding: { id, accountId, tenant } }: Account): Promise<string> {
  const { health } = await getBinding(sql, id);
  const { detail, talon }: Partial<AccountState> = JSON.parse(health ?? "{}");
  const count = async (state: "queued" | "dead"): Promise<number> =>
    (await backlog(sql, state)).reduce(
      (sum, each) => sum + (each.accountId === accountId && each.tenant === tenant ? each.count : 0),
      0,
    );
  const drafts = await listMessages(sql, { bindings: [id], state: "queued", reason: DRAFT, limit: limits.pageSize });
  const strangers = (await listSenders(sql, [id], { limit: limits.pageSize })).filter(
    ({ decision }) => decision === "waiting",
  );
  return [
    `Line: ${detail ?? "Starting."}`,
    `Talon: ${talon?.detail ?? "Reachable."}`,
    `Queued: ${await count("queued")}. Drafts: ${drafts.length}. Dead letters: ${await count("dead")}. Strangers: ${strangers.length}.`,
    ...strangers
      .filter(({ subject }) => isGroupId(subject))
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

export function mayUse({ name }: Command, { isOwner, inGroup }: { isOwner: boolean; inGroup: boolean }): boolean {
  return isOwner || !(inGroup || "forOwner" in COMMANDS[name]);
}

/** Gives the chats to wake once it is committed. */
export async function runCommand(
  tx: Sql,
  here: Conversation,
  { name, argument }: Command,
  sender: CommandSender,
): Promise<ChatId[]> {
  const { run, forOwner, takesArgument }: Definition = COMMANDS[name];
  const [text, changed = []] = await run(tx, here, { ...sender, argument }).catch((error: unknown): [string] => {
    if (error instanceof UserError) return [error.message];
    throw error;
  });
  const { accountId, tenant } = here.binding;
  if (takesArgument)
    await audit(tx, {
      actor: `the owner, by text${sender.inPrivate ? ` (${sender.inPrivate.subject})` : ""}`,
      tenant,
      action: `/${name}`,
      target: `accountId=${accountId} ${text}`,
    });
  const to = forOwner ? sender.inPrivate : here;
  return [...changed, ...(text && to ? await sendNotice(tx, to, { key: sender.key, text }) : [])];
}
