import { existsSync, readdirSync } from "node:fs";
import { copyFile, mkdtemp, readFile, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { stringify } from "yaml";
import { Directory } from "../accounts/directory.js";
import { sealModelKey } from "../config/embedded.js";
import { findKey, KEY_FILES } from "../config/keys.js";
import type { Config } from "../config/load.js";
import { copyTalonData, hasTalonData, talonFolder } from "../embedded/files.js";
import { activeBindings } from "../store/bindings.js";
import { copyStore, prepareForRestore } from "../store/copy.js";
import { JOURNAL_FORMAT } from "../store/migrations.js";
import { emptyLog } from "../store/sqlite.js";
import { hasEmbeddedStore, openStore, type Store } from "../store/store.js";
import { Sealer } from "../support/crypto.js";
import { UserError } from "../support/errors.js";
import { writeDurably } from "../support/files.js";
import { DEFAULT_CONFIG, type Invocation } from "./invocation.js";

export async function backup(run: Invocation, folder: string, { withConfig }: { withConfig?: boolean }): Promise<void> {
  const config = await run.config();
  const dataDir = resolve(folder);
  if (existsSync(dataDir) && readdirSync(dataDir).length > 0)
    throw new UserError(`${folder} is not empty. Name a new folder.`);
  const messages = await using(openStore(config, "read-only"), (from) =>
    using(openStore({ dataDir }, { create: from.format }), async (to) => {
      const count = await copyStore(from, to, (tx) => prepareForRestore(tx, from.format));
      await emptyLog(to.database);
      return count;
    }),
  );
  // After the journal, so that Talon has every turn that the journal knows of.
  const hasMemory = await copyTalonData(config.dataDir, dataDir);
  if (!config.secretKey) await copyKey(config.dataDir, dataDir);
  if (withConfig) await saveConfig(config, dataDir);
  const { plugins, transcribe } = config.written as { plugins?: unknown; transcribe?: { command?: unknown } };
  const lacks = withConfig
    ? [
        plugins && "the plugins",
        config.embedded?.binary && "the program in talon.binary",
        transcribe?.command && "the transcription program",
      ]
    : ["the config", "the providers' credentials", config.secretKey && "the secretKey, without which it does not open"];
  const lacking = lacks.filter((each) => typeof each === "string" && each);
  const isSecret = withConfig || hasMemory || !config.secretKey;
  run.print(
    { folder: dataDir, messages, lacking },
    `Backed up ${messages} messages${hasMemory ? ", and the agents' memory," : ""} to ${folder}.${isSecret ? " It holds keys, so keep it private." : ""}`,
  );
  if (lacking.length > 0)
    run.warn(
      `Warning: it cannot restore a dead machine alone. It lacks ${lacking.join(", ")}.${withConfig ? "" : " --with-config adds them."}`,
    );
}

/** With every secret written out, since the variables and files that it names die with the machine. */
async function saveConfig(config: Config, folder: string): Promise<void> {
  const keys = { secretKey: await findKey(config, "secretKey"), adminToken: await findKey(config, "adminToken") };
  const { talon, agents } = config.written;
  const sealed = (key: string, value: unknown): unknown =>
    key === "apiKey" ? sealModelKey(String(value), keys.secretKey ?? "") : value;
  const embedded = JSON.parse(JSON.stringify({ talon, agents }, sealed));
  await writeDurably(
    join(folder, DEFAULT_CONFIG),
    stringify({ ...config.written, ...embedded, ...keys, dataDir: "./data" }),
  );
}

export async function restore(run: Invocation, folder: string): Promise<void> {
  const saved = join(folder, DEFAULT_CONFIG);
  const wanted = run.options.config ?? DEFAULT_CONFIG;
  const writesConfig = existsSync(saved) && !existsSync(wanted);
  const made = writesConfig ? [wanted] : [];
  let messages: number;
  try {
    if (writesConfig) await writeDurably(wanted, await readFile(saved, "utf8"));
    const config = await run.config();
    if (!existsSync(config.dataDir)) made.push(config.dataDir);
    if (hasTalonData(folder)) {
      if (existsSync(talonFolder(config.dataDir)))
        throw new UserError(
          `${talonFolder(config.dataDir)} already holds a Talon's data. Restore into an empty dataDir.`,
        );
      made.push(talonFolder(config.dataDir));
      await copyTalonData(folder, config.dataDir);
    }
    messages = await copyInto(config, resolve(folder));
    if (!config.secretKey) await copyKey(resolve(folder), config.dataDir);
  } catch (error) {
    for (const path of made) await rm(path, { recursive: true, force: true });
    throw error;
  }
  if (writesConfig) run.warn(`Wrote ${wanted} from the backup. It has the keys in it.`);
  run.print(
    { messages },
    `Restored ${messages} messages. Any that were under way are now dead letters, since they may have gone since.`,
  );
}

export async function migrate(run: Invocation): Promise<void> {
  const config = await run.config();
  if (config.database && hasEmbeddedStore(config.dataDir) && !(await needsUpgrade(config))) {
    const messages = await copyInto(config, config.dataDir);
    return run.print(
      { messages },
      `Moved ${messages} messages into PostgreSQL. The journal and registry in ${config.dataDir} are no longer used.`,
    );
  }
  // Opened as it is first, since a host would create one that is missing.
  await using(openStore(config, "exclusive"), async () => {});
  const { format, upgraded } = await using(openStore(config), async (store) => store);
  const copy = upgraded?.copy ? ` A copy of it as it was is in ${upgraded.copy}.` : "";
  const hint = config.database ? "" : " To move it into PostgreSQL, set `database` in the config first.";
  run.print(
    { format, ...upgraded },
    upgraded
      ? `Upgraded the store from format ${upgraded.from} to ${format}.${copy}`
      : `The store already has format ${format}.${hint}`,
  );
}

/** A database that is in use was moved into long ago, whatever still lies in dataDir. */
function needsUpgrade(config: Config): Promise<boolean> {
  return using(
    openStore(config, { create: JOURNAL_FORMAT }),
    async ({ format, journal }) => format < JOURNAL_FORMAT && (await activeBindings(journal.sql)).length > 0,
  );
}

/** The source is locked, so that no server can be changing it, and is left as it is. */
function copyInto(config: Config, dataDir: string): Promise<number> {
  return using(openStore({ dataDir }, "exclusive"), async (source) => {
    const key = await findKey({ ...config, dataDir }, "secretKey");
    // Fails on a wrong key now, not at the first start on the copy.
    await new Directory(config, source, new Sealer(key ?? "", config.previousSecretKeys)).refresh();
    return upToDate(source, (from) =>
      using(openStore(config, { create: JOURNAL_FORMAT }), (to) => copyStore(from, to)),
    );
  });
}

/** An older store is upgraded in a copy, so that its own release can still read it. */
async function upToDate<Result>(source: Store, work: (store: Store) => Promise<Result>): Promise<Result> {
  if (source.format === JOURNAL_FORMAT) return work(source);
  const dataDir = await mkdtemp(join(tmpdir(), "talon-imessage-"));
  try {
    await using(openStore({ dataDir }, { create: source.format }), (to) => copyStore(source, to));
    return await using(openStore({ dataDir }), work);
  } finally {
    await rm(dataDir, { recursive: true, force: true });
  }
}

async function using<Result>(opening: Promise<Store>, work: (store: Store) => Promise<Result>): Promise<Result> {
  const store = await opening;
  return work(store).finally(() => store.close());
}

async function copyKey(from: string, to: string): Promise<void> {
  const source = join(from, KEY_FILES.secretKey);
  if (existsSync(source)) await copyFile(source, join(to, KEY_FILES.secretKey));
}
