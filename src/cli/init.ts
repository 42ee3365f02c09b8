import { existsSync } from "node:fs";
import { mkdir, writeFile } from "node:fs/promises";
import { basename, dirname, join, resolve } from "node:path";
import * as prompts from "@clack/prompts";
import type { AccountSettings } from "../config/account.js";
import { SettingsError, suggest } from "../config/issues.js";
import { parseConfig } from "../config/load.js";
import { describeSettings } from "../config/plugins.js";
import { parseAddress } from "../provider/address.js";
import type { ProviderPlugin } from "../provider/contract.js";
import { randomToken } from "../support/crypto.js";
import { UserError } from "../support/errors.js";
import { writeDurably } from "../support/files.js";
import { checkProvider } from "./checks/provider.js";
import { DEFAULT_CONFIG, flagFor, type Invocation } from "./invocation.js";

type Answers = Record<string, string | undefined>;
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

const TALON_QUESTIONS: Question[] = [
  { key: "namespace", message: "The Talon namespace that your agent is in." },
  {
    key: "allow",
    message: "Who may text the agent? Numbers or e-mail addresses, with commas between.",
    check(answer) {
      const wrong = answer.split(",").find((typed) => !["", "*"].includes(typed.trim()) && !parseAddress(typed));
      return (
        wrong && `${wrong.trim()} is no e-mail address, and a number needs + and its country code, as in +15555550101.`
      );
    },
  },
];

const SECRETS = "secrets";

export async function init(run: Invocation, options: Options): Promise<void> {
  const file = run.options.config ?? DEFAULT_CONFIG;
  if (existsSync(file) && !options.force) throw new UserError(`${file} already exists. Use --force to replace it.`);
  const interactive = Boolean(process.stdin.isTTY) && !run.options.json;
  const plugin = await chooseProvider(run.builtIn, options.provider, interactive);
  const providerQuestions = describeSettings(plugin)
    .filter(({ required }) => required)
    .map(({ key, description, secret }): Question => ({ key, message: description.replaceAll("`", ""), secret }));
  const unanswered = (questions: Question[]): Question[] => questions.filter(({ key }) => options[key] === undefined);
  const missing = unanswered([...providerQuestions, ...TALON_QUESTIONS]).filter(({ check }) => !check);
  const asking = missing.length > 0;
  if (asking && !interactive) {
    throw new UserError(
      `There is no terminal to ask on, so these are needed: ${missing.map(({ key }) => flagFor(key)).join(", ")}.`,
    );
  }

  for (const { key, check } of TALON_QUESTIONS) {
    const fault = check?.(options[key] ?? "");
    if (fault) throw new UserError(`${flagFor(key)}: ${fault}`);
  }

  let answers = await ask(unanswered(providerQuestions), options);
  let found: Findings | undefined = options.skipCheck ? { login: [], warnings: [] } : undefined;
  while (!found) {
    try {
      found = await testProvider(await accountFrom({ namespace: "not-asked-yet", ...answers }, plugin, run), file);
    } catch (error) {
      if (!asking || !(error instanceof UserError)) throw error;
      prompts.log.error(`${error.message}\nTry again, or quit with Ctrl-C. --skip-check writes the config untested.`);
      answers = await ask(providerQuestions, answers);
    }
  }
  if (asking) answers = await ask(unanswered(TALON_QUESTIONS), answers);
  await writeConfig(file, await accountFrom(answers, plugin, run), answers);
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
  ];
  run.print({ config: file, warnings: found.warnings }, report.join("\n"));
}

function answered<Value>(answer: Value | symbol): Value {
  if (typeof answer === "symbol") throw new Error("Cancelled. Nothing was written.");
  return answer;
}

async function chooseProvider(
  plugins: ProviderPlugin[],
  typed: string | undefined,
  interactive: boolean,
): Promise<ProviderPlugin> {
  const options = plugins.map(({ name, title }) => ({ value: name, label: title }));
  const name =
    typed ?? (interactive ? answered<string>(await prompts.select({ message: "Which provider?", options })) : "");
  const plugin = plugins.find((each) => each.name === name.toLowerCase());
  if (!plugin)
    throw new UserError(
      `--provider must name a provider. ${suggest(
        name,
        plugins.map((each) => each.name),
      )}`,
    );
  return plugin;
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
    ...own,
  };
  const draft = {
    listen: answers.listen,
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

async function writeConfig(file: string, account: AccountSettings, answers: Answers): Promise<void> {
  const folder = join(dirname(file), SECRETS);
  await mkdir(folder, { recursive: true, mode: 0o700 });
  await writeFile(join(folder, ".gitignore"), "*\n");
  const reference = (name: string): string => `{ file: ./${SECRETS}/${name} }`;
  // Existing keys are kept: Talon holds one, and the store is sealed with another.
  for (const name of ["api-key", "admin-token", "secret-key"]) {
    if (!existsSync(join(folder, name))) await writeDurably(join(folder, name), `${randomToken()}\n`);
  }
  // Another config in this folder may have an account of the same id.
  const prefix = basename(file) === DEFAULT_CONFIG ? "" : `${basename(file)}-`;
  const own: string[] = [];
  for (const { key, secret, description } of describeSettings(account.plugin).filter(
    (each) => answers[each.key] !== undefined,
  )) {
    const name = `${prefix}${account.id}-${key}`;
    if (secret) await writeDurably(join(folder, name), `${account.own[key]}\n`);
    own.push(`    # ${description}`, `    ${key}: ${secret ? reference(name) : JSON.stringify(account.own[key])}`);
  }

  const quoted = JSON.stringify;
  await writeFile(
    file,
    `# talon-imessage. Secrets are in ./${SECRETS}, so this file can be shared.
listen: ${quoted(answers.listen)}
# How Talon reaches this host. If that is from another machine, set it, and listen on 0.0.0.0.
${answers.publicUrl ? `publicUrl: ${quoted(answers.publicUrl)}` : "# publicUrl: https://imessage.example.com"}
dataDir: ./data
# Seals stored credentials. A backup is of no use without it.
secretKey: ${reference("secret-key")}
# Opens the console, at /console.
adminToken: ${reference("admin-token")}

# Turns voice notes into words, where Apple has not.
# transcribe: { url: https://api.openai.com/v1, model: whisper-1, apiKey: { env: OPENAI_API_KEY } }

# One for each Talon cluster.
tenants:
  - id: home
    apiKey: ${reference("api-key")}

accounts:
  - id: ${quoted(account.id)}
    provider: ${account.provider}
    namespace: ${quoted(account.namespace)}
${own.join("\n")}
    # Who may text the agent; "*" is everyone. Others wait in \`talon-imessage senders\`.
    allowFrom: ${quoted(account.allowFrom)}
    # Groups are closed until they are listed. With wake words, the agent speaks only when called.
    groups: { allow: [], wakeWords: [] }
    # The agent can react, send files, look back and set reminders, which go by this zone.
    tools: "*"
    timeZone: ${quoted(account.timeZone)}
    # It is told who is writing and when, reads documents, and has one memory for each person.
    briefing: true
    readDocuments: true
    joinDms: true
`,
  );
}
