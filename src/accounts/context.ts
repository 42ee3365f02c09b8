import type { AccountSettings } from "../config/account.js";
import type { Monitor } from "../monitor/monitor.js";
import type { Connection } from "../provider/contract.js";
import type { Binding } from "../store/bindings.js";
import type { Journal } from "../store/journal.js";
import type { Sql } from "../store/sql.js";
import type { Direction } from "../store/tables.js";
import type { LoopOptions } from "../support/loop.js";
import type { TalonLink } from "../talon/link.js";
import type { Health } from "./health.js";

/** What the way in and the way out of one account both work with. */
export interface AccountContext extends LoopOptions {
  binding: Binding;
  settings: AccountSettings;
  connection: Connection;
  /** Addresses that the account sends from. */
  ownAddresses: string[];
  health: Health;
  monitor: Monitor;
  /** Fires when no new work should start. */
  stopping: AbortSignal;
  files: FileContext;

  sql: Sql;
  /** Throws FencedError once the account is worked elsewhere, or by another owner. */
  write<Result>(work: (tx: Sql) => Promise<Result>): Promise<Result>;
  /** Like `write`, but outlasts a failing store: for an outcome that is known only here. */
  record<Result>(work: (tx: Sql) => Promise<Result>): Promise<Result>;
  /** False when the process was frozen for so long that another replica may have taken over. */
  holdsLease(): boolean;
  /** Undefined until Talon registers. */
  link(): TalonLink | undefined;
  wake(direction: Direction, chat: string): void;
}

export interface FileContext {
  journal: Journal;
  spoolDir: string;
  publicUrl: string;
  linkLifetimeMs: number;
}
