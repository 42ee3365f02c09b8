/** The config that `init` writes: short, with a comment for whatever needs one. */

import { existsSync } from "node:fs";
import { mkdir, writeFile } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import type { AccountSettings } from "../config/account.js";
import { describeSettings } from "../config/plugins.js";
import { randomToken } from "../support/crypto.js";
import { writeDurably } from "../support/files.js";
import { DEFAULT_CONFIG } from "./invocation.js";

export type Answers = Record<string, string | undefined>;

export const SECRETS = "secrets";

const json = JSON.stringify;

const OWN_APPLE_ID = `
# The Apple ID is yours. You talk to the agent in your note-to-self chat, and anywhere else it waits to be called.
selfChat: true
dms: { wakeWords: [talon] }
replyPrefix: "🤖 "
# It keeps quiet for half an hour in a chat that you write in, and leaves your unread marks alone.
ownMessages: takeover
readReceipts: false
# What the people who are not listed write to you is not stored.
keepStrangerTexts: false`;

const OPEN_TO_ALL = `
# Anyone can write, so anyone can make it stop, and nobody can run up the model's bill.
optOut: {}
turnsPerDay: 200`;

function behaviourOf({ allowFrom, owner, timeZone }: AccountSettings, { use, appleId }: Answers): string {
  return [
    `
# Who may text the agent; "*" is everyone. Others wait in \`talon-imessage senders\`.
allowFrom: ${json(allowFrom)}
# Groups are closed until they are listed here or allowed there. In one, the agent speaks only when called.
groups: { allow: [], wakeWords: [talon] }
# The agent can react, send files, look back and set reminders, which go by this zone.
tools: "*"
timeZone: ${json(timeZone)}
# It is told who is writing and when, reads documents, and has one memory for each person.
briefing: true
readDocuments: true
joinDms: true
# /new, /stop and /help by text. An owner has more, and hears of strangers and hand-offs.
commands: true
owner: ${json(owner)}
# The most model tokens that one person, and everyone together, can use in a day. A turn takes a few thousand, and
# more as a chat grows. Owners have no cap of their own. Past a cap, people are told to write again tomorrow.
tokensPerDay: 1000000
accountTokensPerDay: 5000000`,
    appleId === "own" && OWN_APPLE_ID,
    allowFrom.includes("*") && OPEN_TO_ALL,
    use === "business" &&
      `
# With review, each reply waits until a person approves it.
mode: agent`,
  ]
    .filter(Boolean)
    .join("");
}

export async function writeConfig(file: string, account: AccountSettings, answers: Answers): Promise<void> {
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
  const hidden = async (name: string, secret: unknown): Promise<string> => {
    await writeDurably(join(folder, prefix + name), `${secret}\n`);
    return reference(prefix + name);
  };
  let own = "";
  for (const { key, secret, description } of describeSettings(account.plugin).filter(
    (each) => answers[each.key] !== undefined,
  ))
    own += `\n# ${description}\n${key}: ${secret ? await hidden(`${account.id}-${key}`, account.own[key]) : json(account.own[key])}`;
  const database = answers.database
    ? `# Every replica runs this same file.\ndatabase: ${await hidden("database", answers.database)}\n`
    : "";

  await writeFile(
    file,
    `# talon-imessage. Secrets are in ./${SECRETS}, so this file can be shared.
listen: ${json(answers.listen)}
# How Talon reaches this host. If that is from another machine, set it, and listen on 0.0.0.0.
${answers.publicUrl ? `publicUrl: ${json(answers.publicUrl)}` : "# publicUrl: https://imessage.example.com"}
dataDir: ./data
${database}# Seals stored credentials. A backup is of no use without it.
secretKey: ${reference("secret-key")}
# Opens the console, at /console.
adminToken: ${reference("admin-token")}
# How long what was said is kept.
historyDays: 90
# Turns voice notes into words, where Apple has not.
# transcribe: { url: https://api.openai.com/v1, model: whisper-1, apiKey: ${reference("openai-key")} }

# One for each Talon cluster.${answers.use === "cluster" ? " `talon-imessage tenants add` adds more, with no restart." : ""}
tenants:
  - id: home
    apiKey: ${reference("api-key")}

accounts:
  - id: ${json(account.id)}
    provider: ${account.provider}
    namespace: ${json(account.namespace)}${(own + behaviourOf(account, answers)).replaceAll("\n", "\n    ")}
`,
  );
}
