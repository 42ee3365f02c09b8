import { readFile } from "node:fs/promises";
import { basename } from "node:path";
import { type Command, InvalidArgumentError, Option } from "commander";
import { suggest } from "../config/issues.js";
import { isoDateTime } from "../config/values.js";
import { MESSAGE_STATES } from "../store/tables.js";
import { type Invocation, withExamples } from "./invocation.js";
import { Operations } from "./operations.js";

function positiveNumber(text: string): number {
  if (!/^[1-9]\d{0,8}$/.test(text)) throw new InvalidArgumentError("It must be a whole number above 0.");
  return Number(text);
}

function isoTime(typed: string): number {
  const text = isoDateTime(typed);
  if (!text) throw new InvalidArgumentError("It must be a date and a time, such as 2030-05-01T18:00.");
  return Date.parse(text);
}

/** It would otherwise pass for an argument of the default command. */
function refuseMisspeltCommand(group: Command): void {
  const [typed = "-"] = group.args;
  const names = group.commands.map((command) => command.name());
  if (!typed.startsWith("-") && !names.includes(typed))
    group.error(`error: unknown command '${typed}'. ${suggest(typed, names)}`);
}

/** The commands that are clients of the admin API. */
export function addOperatingCommands(program: Command, run: Invocation): void {
  const admin = (): Promise<Operations> => Operations.open(run);
  const forAccount = (command: Command): Command =>
    command.option("-a, --account <id>", "the account; optional when there is one", "");
  const group = (name: string, description: string, ...examples: string[]): Command =>
    withExamples(
      program.command(name).description(description).hook("preSubcommand", refuseMisspeltCommand),
      ...examples.map((example) => `${name} ${example}`.trim()),
    );

  group("status", "Show each account's health; exit 1 if one is not working", "", "--json").action(async () =>
    (await admin()).status(),
  );

  const accounts = group(
    "accounts",
    "List, add, change and remove accounts",
    "add second-line.yaml",
    "credentials cloud new-secret.yaml",
    "disable cloud",
  );
  accounts
    .command("list", { isDefault: true })
    .description("List the accounts")
    .action(async () => (await admin()).listAccounts());
  accounts
    .command("add <file>")
    .description("Add the account in a YAML or JSON file, after checking its credentials")
    .option("--transfer", "take the provider identity from the account that has it")
    .action(async (file, { transfer }) => (await admin()).addAccount(file, transfer));
  accounts
    .command("credentials <id> <file>")
    .description("Replace the keys that a YAML or JSON file gives, after checking them")
    .action(async (id, file) => (await admin()).changeAccount(id, file));
  accounts
    .command("disable <id>")
    .description("Stop an account; its messages wait")
    .action(async (id) => (await admin()).setDisabled(id, true));
  accounts
    .command("enable <id>")
    .description("Start it again")
    .action(async (id) => (await admin()).setDisabled(id, false));
  accounts
    .command("remove <id>")
    .description("Remove an account; what it had queued becomes dead letters")
    .action(async (id) => (await admin()).removeAccount(id));

  const senders = group(
    "senders",
    "See who wrote without being allowed, and decide",
    "list",
    "allow +15555550101",
    "block spam@example.com",
  );
  forAccount(senders.command("list", { isDefault: true }))
    .description("List waiting, allowed and blocked senders")
    .action(async ({ account }) => (await admin()).listSenders(account));
  for (const [verb, description] of [
    ["allow", "Let an address or a group in, and release what they wrote"],
    ["block", "Keep an address or a group out"],
  ] as const) {
    forAccount(senders.command(`${verb} <sender>`))
      .description(description)
      .action(async (subject, { account }) =>
        (await admin()).decideSender({ accountId: account, subject, allow: verb === "allow" }),
      );
  }

  const messages = group(
    "messages",
    "List, trace, retry and drop messages",
    "list --state dead",
    "trace 42",
    "retry --all --reason unmatched",
  );
  forAccount(messages.command("list", { isDefault: true }))
    .description("List the newest messages")
    .addOption(new Option("--state <state>", "only those in this state").choices(MESSAGE_STATES))
    .option("--chat <chat>", "only this chat's, by its id or the other person's address")
    .option("--before <id>", "only those older than this message")
    .option("--limit <count>", "how many", positiveNumber, 20)
    .action(async ({ account, ...filter }) => (await admin()).listMessages({ accountId: account, ...filter }));
  messages
    .command("trace <id>")
    .description("Show one message's journey, by its id, GUID or delivery id")
    .action(async (id) => (await admin()).trace(id));
  forAccount(messages.command("retry [ids...]"))
    .description("Queue dead letters again")
    .option("--all", "every dead letter")
    .option("--reason <reason>", "with --all, only those with this reason")
    .action(async (ids: string[], { account, all, reason }, command: Command) => {
      if (Boolean(all) === ids.length > 0) command.error("error: give either message ids or --all");
      await (await admin()).retry({ ids, all, reason, accountId: account });
    });
  messages
    .command("drop <ids...>")
    .description("Give up on queued messages or dead letters")
    .action(async (ids) => (await admin()).drop(ids));

  const chats = group(
    "chats",
    "List, read, pause and resume chats",
    "list",
    "show +15555550101",
    "resume +15555550101",
  );
  forAccount(chats.command("list", { isDefault: true }))
    .description("List the chats, paused ones first")
    .action(async ({ account }) => (await admin()).listChats(account));
  const paged = (command: Command): Command =>
    forAccount(command)
      .option("--limit <count>", "how many", positiveNumber, 50)
      .option("--before <id>", "only those older than this entry");
  paged(chats.command("show <chat>"))
    .description("Show what was said in a chat, named by its id or by the other person's address")
    .action(async (chat, { account, ...page }) => (await admin()).showChat({ accountId: account, chat, ...page }));
  paged(
    withExamples(program.command("search <words...>"), "search dentist friday", "search invoice --chat +15555550101"),
  )
    .description("Find what was said, by words that must all occur")
    .option("--chat <chat>", "only in this chat")
    .action(async (words: string[], { account, ...page }) =>
      (await admin()).search({ accountId: account, query: words.join(" "), ...page }),
    );
  for (const [verb, description] of [
    ["pause", "Hold a chat's texts and the agent's replies"],
    ["resume", "Let them go on"],
  ] as const) {
    forAccount(chats.command(`${verb} <chat>`))
      .description(description)
      .action(async (chat, { account }) =>
        (await admin()).pauseChat({ accountId: account, chat, paused: verb === "pause" }),
      );
  }

  const schedules = group("schedules", "List and cancel reminders and scheduled texts", "list", "cancel 12");
  forAccount(schedules.command("list", { isDefault: true }))
    .description("List what is pending, soonest first")
    .option("--chat <chat>", "only this chat's")
    .option("--limit <count>", "how many", positiveNumber, 50)
    .option("--after <place>", "the next page, as the one before names it")
    .action(async ({ account, ...page }) => (await admin()).listSchedules({ accountId: account, ...page }));
  schedules
    .command("cancel <id>")
    .description("Cancel one")
    .action(async (id) => (await admin()).cancelSchedule(id));

  const examples = [
    '+15555550101 "Testing"',
    '+15555550101 "Your table is ready" --key order-17 --at 2030-05-01T18:00',
    '+15555550101 --prompt "Ask how the visit went"',
  ];
  forAccount(withExamples(program.command("send <to> [text]"), ...examples.map((example) => `send ${example}`)))
    .description("Send a text to a number, an e-mail address or a chat; exit 1 unless it is sent in time or scheduled")
    .option("--key <key>", "the same key never sends twice")
    .option(
      "--at <time>",
      "when to send it, such as 2030-05-01T18:00; without an offset, in this machine's zone",
      isoTime,
    )
    .option("--prompt <words>", "in place of a text: have the agent write it")
    .option("--file <path>", "a file to send")
    .option("--wait <seconds>", "how long to wait for it to be sent", positiveNumber, 30)
    .action(async (to, text, { account, at, file, wait, ...rest }, command: Command) => {
      if (text === undefined && !file && !rest.prompt) command.error("error: give a text, --file or --prompt");
      const attached = file && { file: await readFile(file), fileName: basename(file) };
      await (await admin()).send({ accountId: account, to, text, sendAt: at, ...attached, ...rest }, wait);
    });
}
