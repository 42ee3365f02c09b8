import { mkdir } from "node:fs/promises";
import { join } from "node:path";
import { messageOf, systemCodeOf, UserError } from "../support/errors.js";
import { redact } from "../support/redact.js";
import { Journal } from "./journal.js";
import { migrate } from "./migrations.js";
import { FileRegistry, type Registry, SqlRegistry } from "./registry.js";
import { Signals } from "./signals.js";
import type { Database } from "./sql.js";

export interface Store {
  /** Whether other replicas may be using it too. */
  shared: boolean;
  database: Database;
  journal: Journal;
  registry: Registry;
  signals: Signals;
  close(): Promise<void>;
}

export interface StoreLocation {
  dataDir: string;
  database?: string;
}

export const JOURNAL_FILE = "journal.db";
const REGISTRY_FILE = "registry.json";

/** A `visitor` only looks, so it takes no lock and can open a store that a server is using. */
export async function openStore(location: StoreLocation, role: "owner" | "visitor" = "owner"): Promise<Store> {
  try {
    return location.database ? await openPostgres(location.database) : await openEmbedded(location.dataDir, role);
  } catch (error) {
    if (error instanceof UserError) throw error;
    const where = location.database ? "the PostgreSQL database" : `the store in ${location.dataDir}`;
    const cause =
      systemCodeOf(error) === "ERR_INVALID_URL"
        ? "its URL is not valid. In a password, write # as %23, / as %2F and ? as %3F."
        : redact(messageOf(error));
    throw new UserError(`Cannot open ${where}: ${cause}`);
  }
}

async function openEmbedded(dataDir: string, role: "owner" | "visitor"): Promise<Store> {
  const { lockFile, SqliteDatabase } = await import("./sqlite.js");
  await mkdir(dataDir, { recursive: true, mode: 0o700 });
  const unlock = role === "owner" ? lockFile(join(dataDir, "lock"), dataDir) : () => {};
  try {
    const registry = await FileRegistry.open(join(dataDir, REGISTRY_FILE));
    const database = new SqliteDatabase(join(dataDir, JOURNAL_FILE));
    const journal = await journalOn(database);
    const close = (): Promise<void> => journal.close().finally(unlock);
    return { shared: false, database, journal, registry, signals: new Signals(), close };
  } catch (error) {
    unlock();
    throw error;
  }
}

async function openPostgres(url: string): Promise<Store> {
  const { PostgresDatabase } = await import("./postgres.js");
  const database = new PostgresDatabase(url);
  const journal = await journalOn(database);
  const registry = new SqlRegistry(journal);
  return { shared: true, database, journal, registry, signals: new Signals(database), close: () => journal.close() };
}

async function journalOn(database: Database): Promise<Journal> {
  try {
    await migrate(database);
    return new Journal(database);
  } catch (error) {
    await database.close();
    throw error;
  }
}
