/** The parts of a working account. A module names the ones that it uses. */
import type { AccountSettings } from "../config/account.js";
import type { Monitor } from "../monitor/monitor.js";
import type { Connection } from "../provider/contract.js";
import type { Binding } from "../store/bindings.js";
import type { ChatId } from "../store/ids.js";
import type { Journal, WriteOptions } from "../store/journal.js";
import type { Sql } from "../store/sql.js";
import type { Direction } from "../store/tables.js";
import type { LoopOptions } from "../support/loop.js";
import type { TalonLink } from "../talon/link.js";
import type { Health } from "./health.js";

export interface Account {
  binding: Binding;
  settings: AccountSettings;
}

/** The journal, under this account's lease. */
export interface Ledger {
  sql: Sql;
  /** Throws FencedError once the account is worked elsewhere, or by another owner. */
  write<Result>(work: (tx: Sql) => Promise<Result>, options?: WriteOptions): Promise<Result>;
  /** Like `write`, but outlasts a failing store: for an outcome that is known only here. */
  writeWithRetry<Result>(work: (tx: Sql) => Promise<Result>, options?: WriteOptions): Promise<Result>;
  /** False when the process was frozen for so long that another replica may have taken over. */
  holdsLease(): boolean;
  wake(direction: Direction, chat: ChatId): void;
}

export interface ProviderSide {
  connection: Connection;
  /** Addresses that the account sends from. */
  ownAddresses: string[];
}

export interface TalonSide {
  /** Undefined until Talon registers. */
  link(): TalonLink | undefined;
}

export interface Reporting {
  health: Health;
  monitor: Monitor;
}

export interface Running extends LoopOptions {
  /** Fires when no new work should start. */
  stopping: AbortSignal;
}

export interface FileKeeping {
  files: { journal: Journal; spoolDir: string; publicUrl: string; linkLifetimeMs: number };
}
