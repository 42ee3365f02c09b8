import { existsSync, readdirSync } from "node:fs";
import { copyFile } from "node:fs/promises";
import { join, resolve } from "node:path";
import { Directory } from "../accounts/directory.js";
import { findKey, KEY_FILES } from "../config/keys.js";
import type { Config } from "../config/load.js";
import { copyStore, forgetWhatWillHaveGone } from "../store/copy.js";
import { JOURNAL_FILE, openStore, type Store, type StoreLocation } from "../store/store.js";
import { Sealer } from "../support/crypto.js";
import { UserError } from "../support/errors.js";
import type { Invocation } from "./invocation.js";

export async function backup(run: Invocation, folder: string): Promise<void> {
  const config = await run.config();
  const dataDir = resolve(folder);
  if (existsSync(dataDir) && readdirSync(dataDir).length > 0)
    throw new UserError(`${folder} is not empty. Name a new folder.`);
  const messages = await using(open(config, "visitor"), (from) =>
    using(openStore({ dataDir }), (to) => copyStore(from, to, forgetWhatWillHaveGone)),
  );
  if (!config.secretKey) await copyKey(config.dataDir, dataDir);
  const key = config.secretKey
    ? "Keep the secretKey too: the backup needs it."
    : "It holds the key to its credentials, so keep it private.";
  run.print({ folder: dataDir, messages }, `Backed up ${messages} messages to ${folder}. ${key}`);
}

export async function restore(run: Invocation, folder: string): Promise<void> {
  const config = await run.config();
  const dataDir = resolve(folder);
  const messages = await copyInto(config, dataDir);
  if (!config.secretKey) await copyKey(dataDir, config.dataDir);
  run.print(
    { messages },
    `Restored ${messages} messages. Any that were under way are now dead letters, since they may have gone since.`,
  );
}

export async function migrate(run: Invocation): Promise<void> {
  const config = await run.config();
  if (!config.database) throw new UserError("Set `database` in the config first: that is where the store is moved to.");
  const messages = await copyInto(config, config.dataDir);
  run.print(
    { messages },
    `Moved ${messages} messages into PostgreSQL. The journal and registry in ${config.dataDir} are no longer used.`,
  );
}

/** The source is opened as its owner, so that no server can be changing it. */
function copyInto(config: Config, dataDir: string): Promise<number> {
  return using(open({ dataDir }, "owner"), async (from) => {
    const key = await findKey({ ...config, dataDir }, "secretKey");
    // Fails on a wrong key now, not at the first start on the copy.
    await new Directory(config, from, new Sealer(key ?? "")).refresh();
    return using(openStore(config), (to) => copyStore(from, to));
  });
}

async function open(location: StoreLocation, role: "owner" | "visitor"): Promise<Store> {
  if (!location.database && !existsSync(join(location.dataDir, JOURNAL_FILE)))
    throw new UserError(`There is no store in ${location.dataDir}.`);
  return openStore(location, role);
}

async function using<Result>(opening: Promise<Store>, work: (store: Store) => Promise<Result>): Promise<Result> {
  const store = await opening;
  return work(store).finally(() => store.close());
}

async function copyKey(from: string, to: string): Promise<void> {
  const source = join(from, KEY_FILES.secretKey);
  if (existsSync(source)) await copyFile(source, join(to, KEY_FILES.secretKey));
}
