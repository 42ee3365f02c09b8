/** Reads the config again, and changes what can be changed while running. */

import { randomUUID } from "node:crypto";
import pLimit from "p-limit";
import { Directory } from "../accounts/directory.js";
import { STARTING } from "../accounts/health.js";
import { accountState } from "../admin/account-state.js";
import type { Reloaded } from "../admin/services.js";
import { type Config, fingerprintOfConfig } from "../config/load.js";
import { keysOfTenant } from "../config/schema.js";
import type { Monitor } from "../monitor/monitor.js";
import { RELOAD_REQUEST, readMeta, writeMeta } from "../store/meta.js";
import { explain, messageOf, UserError } from "../support/errors.js";
import { SECOND, sleep, type Timings } from "../support/time.js";
import type { Gatekeeper } from "./auth.js";
import { adminTokenFor, sealerFor } from "./keys.js";

const NEED_A_RESTART = ["listen", "dataDir", "database", "plugins"] as const;

export class Reloader {
  /** Of the file that was last read. */
  fingerprint: string;
  needsRestart: string[] = [];
  private readonly oneAtATime = pLimit(1);
  private lastRequest: string | undefined;
  private ownRequest: string | undefined;

  constructor(
    private readonly host: { directory: Directory; gatekeeper: Gatekeeper; monitor: Monitor; timings: Timings },
    private readonly reread: () => Promise<Config>,
  ) {
    this.fingerprint = fingerprintOfConfig(host.directory.config);
  }

  /** Throws for a bad file, having changed nothing. */
  reload({ everywhere }: { everywhere: boolean }): Promise<Reloaded> {
    return this.oneAtATime(async () => {
      const startedAt = Date.now();
      const changes = await this.apply(await this.reread());
      if (everywhere && this.host.directory.store.shared) await this.askOthers();
      const accounts = await Promise.all(
        changes.accounts.map(async (each) => ({ ...each, ...(await this.stateOf(each, startedAt)) })),
      );
      return { ...changes, accounts };
    });
  }

  /** For a signal, whose sender gets no answer. */
  async reloadAndLog(): Promise<void> {
    const { log } = this.host.monitor;
    await this.reload({ everywhere: false }).then(
      (result) => log.info(result, "the config was reloaded"),
      (error: unknown) =>
        log.error({ error: messageOf(error) }, "the config was not reloaded, and nothing has changed"),
    );
  }

  /** Reloads if another replica has been asked to since this was last called. */
  async followOthers(): Promise<void> {
    const request = (await readMeta(this.host.directory.store.journal.sql, RELOAD_REQUEST)) ?? "";
    const isNew = request !== (this.lastRequest ?? request) && request !== this.ownRequest;
    this.lastRequest = request;
    if (isNew) void this.reloadAndLog();
  }

  /** The request is stored, since a replica that is reconnecting misses a signal. */
  private async askOthers(): Promise<void> {
    const { journal, signals } = this.host.directory.store;
    const request = randomUUID();
    this.ownRequest = request;
    await journal.write((tx) => writeMeta(tx, RELOAD_REQUEST, request));
    signals.publish({ kind: "directory" });
  }

  private async apply(read: Config): Promise<Omit<Reloaded, "accounts"> & { accounts: AccountChange[] }> {
    const { directory, gatekeeper, monitor } = this.host;
    const running = directory.config;
    const differs = (key: string): boolean => !same(running.written[key], read.written[key]);
    const needsRestart = NEED_A_RESTART.filter((key) =>
      key === "plugins" ? differs(key) : !same(running[key], read[key]),
    );
    const accounts = read.accounts
      .filter(({ provider }) => running.plugins.has(provider))
      .map((settings) => {
        // The same object goes on running.
        const former = running.accounts.find(({ id }) => id === settings.id);
        return former && same(former, settings) ? former : settings;
      });
    const kept = <From extends object>(from: From): object =>
      Object.fromEntries(NEED_A_RESTART.map((key) => [key, from[key as keyof From]]));
    const config: Config = {
      ...read,
      ...kept(running),
      accounts,
      written: { ...read.written, ...kept(running.written) },
    };

    const sealer = await sealerFor(config, directory.store);
    const adminToken = await adminTokenFor(config);
    await this.rehearse(new Directory(config, directory.store, sealer), adminToken);
    for (const [account, count] of await directory.bindConfigAccounts(config))
      monitor.deadLetters(account, { reason: "owner_changed", count });
    Object.assign(directory, { config, sealer });
    gatekeeper.adminToken = adminToken;
    monitor.log.level = config.logLevel;
    this.fingerprint = fingerprintOfConfig(read);
    this.needsRestart = needsRestart;
    await directory.changed();

    const keys = Object.keys({ ...running.written, ...read.written }).filter(
      (key) => ![...NEED_A_RESTART, "accounts", "tenants"].includes(key),
    );
    const tenants = changesBetween(running.tenants, config.tenants).map(({ id, change }) => `tenant ${id} (${change})`);
    return {
      changed: [...keys.filter(differs), ...tenants],
      accounts: changesBetween(running.accounts, accounts),
      needsRestart,
    };
  }

  /** Opens every sealed record with the new keys, so that a wrong one is found before anything is changed. */
  private async rehearse(trial: Directory, adminToken: string): Promise<void> {
    await trial.refresh().finally(() => trial.close());
    const inFile = [adminToken, ...trial.config.tenants.flatMap(keysOfTenant)];
    const clashing = trial.tenants.find(
      (tenant) => tenant.isAdded && keysOfTenant(tenant).some((key) => inFile.includes(key)),
    );
    if (clashing) throw new UserError(`The file has a key that is already that of the tenant "${clashing.id}".`);
  }

  /** Waits for the account's new worker to say whether it can hear. */
  private async stateOf(
    { id, change }: AccountChange,
    since: number,
  ): Promise<Pick<Reloaded["accounts"][number], "hears" | "detail">> {
    const { directory, timings } = this.host;
    if (change === "removed")
      return { hears: false, detail: "Its queue is kept until `talon-imessage accounts remove`." };
    for (const giveUpAt = Date.now() + timings.drainMs + 10 * SECOND; Date.now() < giveUpAt; await sleep(100)) {
      await directory.refresh();
      const binding = directory.account(id)?.binding;
      const state = binding && accountState(directory, binding);
      if (state && state.at >= since && state.reason !== STARTING.reason)
        return { hears: state.status === "connected", detail: explain(state) };
    }
    return { hears: false, detail: "It is still starting." };
  }
}

type AccountChange = { id: string; change: string };

function same(left: unknown, right: unknown): boolean {
  const plain = (value: unknown): string => JSON.stringify(value, (key, item) => (key === "plugin" ? undefined : item));
  return plain(left) === plain(right);
}

function changesBetween(before: { id: string }[], after: { id: string }[]): AccountChange[] {
  return [...new Set([...after, ...before].map(({ id }) => id))].flatMap((id) => {
    const [former, latter] = [before, after].map((list) => list.find((each) => each.id === id));
    return same(former, latter) ? [] : { id, change: former && latter ? "changed" : latter ? "added" : "removed" };
  });
}
