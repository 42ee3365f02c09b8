import { existsSync } from "node:fs";
import { dirname, resolve } from "node:path";
import * as prompts from "@clack/prompts";
import type { AccountSettings } from "../config/account.js";
import { variableName } from "../config/environment.js";
import { SettingsError, suggest } from "../config/issues.js";
import { parseConfig } from "../config/load.js";
import { describeSettings } from "../config/plugins.js";
import { parseAddress } from "../provider/address.js";
import type { ProviderPlugin } from "../provider/contract.js";
import { randomToken } from "../support/crypto.js";
import { UserError } from "../support/errors.js";
import { checkProvider } from "./checks/provider.js";
import { type Answers, SECRETS, writeConfig } from "./init-config.js";
import { DEFAULT_CONFIG, flagFor, type Invocation } from "./invocation.js";

type Options = Answers & { force?: boolean; skipCheck?: boolean };

interface Findings {
  login: string[];
  warnings: string[];
}

interface Question {
  /** The key of its flag. */
  key: string;
  message: string;
  secret?: boolean;
  /** Says what is wrong with an answer. Without it, any answer but an empty one will do. */
  check?(answer: string): string | undefined;
}

function checkAddresses(answer: string, alsoTaken = ""): string | undefined {
  const wrong = answer.split(",").find((typed) => !["", alsoTaken].includes(typed.trim()) && !parseAddress(typed));
  return (
    wrong && `${wrong.trim()} is no e-mail address, and a number needs + and its country code, as in +15555550101.`
  );
}

const NAMESPACE: Question = { key: "namespace", message: "The Talon namespace that your agent is in." };
const ALLOW: Question = {
  key: "allow",
  message: 'Who may text the agent? Numbers or e-mail addresses, with commas between, or "*" for everyone.',
  check: (answer) => checkAddresses(answer, "*"),
};
const OWNER: Question = {
  key: "owner",
  message: "Which number should get a text when someone needs a person? You may leave it empty.",
  check: (answer) => checkAddresses(answer),
};
const DATABASE: Question = { key: "database", message: "The postgres:// URL that the replicas share.", secret: true };

const USES: Record<string, { label: string; questions: Question[] }> = {
  home: { label: "An assistant for me, or my family", questions: [NAMESPACE, ALLOW] },
  business: { label: "A line for a business, which anyone may text", questions: [NAMESPACE, OWNER] },
  cluster: { label: "A service for several tenants, on PostgreSQL", questions: [DATABASE, NAMESPACE, ALLOW] },
};
const APPLE_IDS = { agent: { label: "The agent's own" }, own: { label: "Mine: I text from it too" } };

export async function init(run: Invocation, given: Options): Promise<void> {
  const file = run.options.config ?? DEFAULT_CONFIG;
  if (existsSync(file) && !given.force) throw new UserError(`${file} already exists. Use --force to replace it.`);
  const interactive = Boolean(process.stdin.isTTY) && !run.options.json;
  const providers = Object.fromEntries(run.builtIn.map((each) => [each.name, { label: each.title }]));
  // Flags that name a provider and a namespace are a whole answer, and the rest takes its default.
  const isGuided = interactive && !(given.provider && given.namespace);
  const use = await choose("use", given, { choices: USES, ask: isGuided && "What are you setting up?", usual: "home" });
  const provider = await choose("provider", given, { choices: providers, ask: interactive && "Which provider?" });
  const plugin = run.builtIn.find(({ name }) => name === provider) as ProviderPlugin;
  const appleId = await choose("appleId", given, {
    choices: APPLE_IDS,
    ask: isGuided && plugin.usesAppleId && "Whose Apple ID is signed in to Messages?",
    usual: "agent",
  });
  const fromVariables = describeSettings(plugin).map(({ key }) => [key, process.env[variableName(plugin.name, key)]]);
  const options: Answers = {
    allow: use === "business" ? "*" : undefined,
    ...Object.fromEntries(fromVariables),
    ...given,
    use,
    appleId,
  };
  const useQuestions = USES[use]?.questions ?? [];
  const providerQuestions = describeSettings(plugin)
    .filter(({ required }) => required)
    .map(({ key, description, secret }): Question => ({ key, message: description.replaceAll("`", ""), secret }));
  const unanswered = (questions: Question[]): Question[] => questions.filter(({ key }) => options[key] === undefined);
  const missing = unanswered([...providerQuestions, ...useQuestions]).filter(({ check }) => !check);
  const asking = missing.length > 0;
  if (asking && !interactive) {
    throw new UserError(
      `There is no terminal to ask on, so these are needed: ${missing.map(({ key }) => flagFor(key)).join(", ")}.`,
    );
  }

  for (const { key, check } of [ALLOW, OWNER]) {
    const fault = check?.(options[key] ?? "");
    if (fault) throw new UserError(`${flagFor(key)}: ${fault}`);
  }

  let answers = await ask(unanswered(providerQuestions), options);
  let found: Findings | undefined = given.skipCheck ? { login: [], warnings: [] } : undefined;
  while (!found) {
    try {
      found = await testProvider(await accountFrom({ namespace: "not-asked-yet", ...answers }, plugin, run), file);
    } catch (error) {
      if (!asking || !(error instanceof UserError)) throw error;
      prompts.log.error(`${error.message}\nTry again, or quit with Ctrl-C. --skip-check writes the config untested.`);
      answers = await ask(providerQuestions, answers);
    }
  }
  if (asking) answers = await ask(unanswered(useQuestions), answers);
  const account = await accountFrom(answers, plugin, run);
  await writeConfig(file, account, answers);
  if (use === "business") found.warnings.push(...businessWarnings(account));
  if (asking) prompts.outro("Done.");

  const config = file === DEFAULT_CONFIG ? "" : ` --config ${file}`;
  const report = [
    ...found.login,
    ...found.warnings,
    `Wrote ${file}. Its keys are in the folder ${SECRETS}/ beside it, and admin-token opens the console.`,
    "",
    "Next, start it and, in another terminal, connect it:",
    `  talon-imessage serve${config}`,
    `  TALON_TOKEN=... talon-imessage connect${config} --talon URL --agent NAME`,
    ...(appleId === "own" ? ["Then write a note to yourself in Messages, and the agent answers there."] : []),
  ];
  run.print({ config: file, warnings: found.warnings }, report.join("\n"));
}

function businessWarnings({ allowFrom, owner }: AccountSettings): string[] {
  return [
    !allowFrom.includes("*") &&
      'Note: only those in --allow can text this line. allowFrom: ["*"] opens it to customers.',
    owner.length === 0 && "Note: there is no owner, so nobody gets a text when a customer needs a person.",
  ].filter((each) => typeof each === "string");
}

function answered<Value>(answer: Value | symbol): Value {
  if (typeof answer === "symbol") throw new Error("Cancelled. Nothing was written.");
  return answer;
}

async function choose(
  key: string,
  given: Answers,
  {
    choices,
    ask: message,
    usual = "",
  }: { choices: Record<string, { label: string }>; ask: string | false | undefined; usual?: string },
): Promise<string> {
  const options = Object.entries(choices).map(([value, { label }]) => ({ value, label }));
  const typed = given[key] ?? (message ? answered<string>(await prompts.select({ message, options })) : usual);
  if (Object.hasOwn(choices, typed.toLowerCase())) return typed.toLowerCase();
  throw new UserError(
    `${flagFor(key)} must name ${key === "provider" ? "a provider" : "one of its choices"}. ${suggest(typed, Object.keys(choices))}`,
  );
}

async function ask(questions: Question[], earlier: Answers): Promise<Answers> {
  const answers = { ...earlier };
  for (const { key, message, secret, check } of questions) {
    const validate = (value = ""): string | undefined => (check ? check(value) : value ? undefined : "This is needed.");
    answers[key] = answered<string>(
      await (secret
        ? prompts.password({ message, validate })
        : prompts.text({ message, validate, initialValue: earlier[key] })),
    );
  }
  return answers;
}

/** The answers pass the same checks as a config file, so what is written will load. */
async function accountFrom(answers: Answers, plugin: ProviderPlugin, run: Invocation): Promise<AccountSettings> {
  const own = Object.fromEntries(describeSettings(plugin).map(({ key }) => [key, answers[key]]));
  const account = {
    id: answers.id ?? plugin.name,
    provider: plugin.name,
    namespace: answers.namespace,
    allowFrom: answers.allow || [],
    owner: answers.owner || [],
    ...own,
  };
  const draft = {
    listen: answers.listen,
    ...(answers.database && { database: answers.database, secretKey: randomToken() }),
    publicUrl: answers.publicUrl,
    tenants: [{ id: "home", apiKey: randomToken() }],
    accounts: [account],
  };
  try {
    return (await parseConfig(draft, run.builtIn, { folder: ".", env: {} })).accounts[0] as AccountSettings;
  } catch (error) {
    if (!(error instanceof SettingsError)) throw error;
    const lines = error.issues.map(({ path, message }) => `${flagFor(String(path[2] ?? path[0]))} ${message}`);
    throw new UserError(lines.join("\n"));
  }
}

async function testProvider(account: AccountSettings, file: string): Promise<Findings> {
  const [login, ...others] = await checkProvider(account, { dataDir: resolve(dirname(file), "data") });
  if (login.result === "fail") throw new UserError(`${login.detail} ${login.fix}`);
  const troubles = others.filter(({ result }) => result !== "ok");
  return { login: [login.detail], warnings: troubles.map(({ detail, fix = "" }) => `Note: ${detail} ${fix}`) };
}
