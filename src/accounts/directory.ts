import pLimit from "p-limit";
import { type AccountSettings, parseAccount } from "../config/account.js";
import type { Config } from "../config/load.js";
import {
  activeBindings,
  type Binding,
  createBinding,
  type Owner,
  retireBinding,
  sameOwner,
} from "../store/bindings.js";
import { takeTurn } from "../store/meta.js";
import type { RegistrationRecord, RegistryContents } from "../store/registry.js";
import type { Store } from "../store/store.js";
import type { Sealer } from "../support/crypto.js";
import { UserError } from "../support/errors.js";
import { keepSecret } from "../support/redact.js";
import { TalonLink } from "../talon/link.js";
import { type Registration, registrationIdOf } from "../talon/registration.js";
import type { Account } from "./context.js";
import { ownerOf } from "./owner.js";

/** Registration ids repeat across clusters, so only with the tenant and the endpoint is one unique. */
function keyOf({ tenant, provider, registrationId }: Owner): string {
  return `${tenant}/${provider}/${registrationId}`;
}

const OWNER_CHANGED = { reason: "owner_changed", detail: "The config gave this account to another registration." };

/** The accounts and registrations that exist now: the config, the registry and the journal, joined and kept in memory. */
export class Directory {
  private readonly oneAtATime = pLimit(1);
  private readonly links = new Map<string, TalonLink>();
  private readonly parsedRecords = new Map<string, AccountSettings>();
  private nextRefresh: Promise<void> | undefined;
  private byId = new Map<string, Account>();
  private byOwner = new Map<string, Account[]>();
  /** Also those that this config cannot run, such as an account that was taken out of the file. */
  bindings: Binding[] = [];

  constructor(
    readonly config: Config,
    readonly store: Store,
    readonly sealer: Sealer,
  ) {}

  accounts(): Account[] {
    return [...this.byId.values()];
  }

  account(id: string): Account | undefined {
    return this.byId.get(id);
  }

  accountsOf(owner: Owner): Account[] {
    return this.byOwner.get(keyOf(owner)) ?? [];
  }

  link(owner: Owner): TalonLink | undefined {
    return this.links.get(keyOf(owner));
  }

  registrations(): Registration[] {
    return [...this.links.values()].map((link) => link.registration);
  }

  /** Gives each account of the config file its binding. Gives the dead letters that changes of owner made. */
  async bindConfigAccounts(): Promise<Map<string, number>> {
    return this.store.journal.write(async (tx) => {
      await takeTurn(tx);
      const abandoned = new Map<string, number>();
      const current = new Map((await activeBindings(tx)).map((binding) => [binding.accountId, binding]));
      for (const settings of this.config.accounts) {
        const [old, owner] = [current.get(settings.id), ownerOf(settings)];
        if (old?.record) {
          throw new UserError(
            `An account "${settings.id}" was already added at run time. Give the one in the config another id.`,
          );
        }
        if (old && sameOwner(old, owner)) continue;
        if (old) abandoned.set(settings.id, await retireBinding(tx, old.id, OWNER_CHANGED));
        await createBinding(tx, { ...owner, accountId: settings.id, record: null, identity: null }, old);
      }
      return abandoned;
    });
  }

  /** Resolves when the registration is on disk and in use. */
  async register(registration: Registration): Promise<void> {
    const { callbackAuthKey, ...plain } = registration;
    const owner = { ...plain, registrationId: registrationIdOf(plain.namespace, plain.connectorClass) };
    await this.store.registry.put("registrations", keyOf(owner), {
      ...plain,
      sealedKey: this.sealer.seal(callbackAuthKey),
    });
    await this.changed();
  }

  /** Takes in a change that was just stored, and tells the other replicas. */
  async changed(): Promise<void> {
    await this.refresh();
    this.store.signals.publish({ kind: "directory" });
  }

  /** Callers share a refresh that has not begun, so a flood of them costs two. */
  refresh(): Promise<void> {
    this.nextRefresh ??= this.oneAtATime(async () => {
      this.nextRefresh = undefined;
      // Bindings first: a record is always written before the binding that names it.
      const bindings = await activeBindings(this.store.journal.sql);
      const { registrations, accounts: records } = await this.store.registry.read();
      for (const [key, record] of Object.entries(registrations)) this.updateLink(key, record);

      const configured = new Map(this.config.accounts.map((settings) => [settings.id, settings]));
      this.bindings = bindings;
      this.byId = new Map();
      this.byOwner = new Map();
      for (const binding of bindings) {
        const settings = binding.record ? this.settingsIn(records, binding.record) : configured.get(binding.accountId);
        if (!settings || !sameOwner(binding, ownerOf(settings))) continue;
        const account = { binding, settings };
        this.byId.set(settings.id, account);
        this.byOwner.set(keyOf(binding), [...this.accountsOf(binding), account]);
      }
    });
    return this.nextRefresh;
  }

  close(): void {
    for (const link of this.links.values()) link.close();
  }

  private updateLink(key: string, { sealedKey, ...plain }: RegistrationRecord): void {
    const tenant = this.config.tenants.find(({ id }) => id === plain.tenant);
    const link = this.links.get(key);
    if (!tenant) return;
    const registration = { ...plain, callbackAuthKey: this.sealer.open(sealedKey) };
    keepSecret(registration.callbackAuthKey);
    if (!link) this.links.set(key, new TalonLink(registration, tenant));
    // The object's identity is how others notice a new registration.
    else if (JSON.stringify(link.registration) !== JSON.stringify(registration)) link.registration = registration;
  }

  private settingsIn(records: RegistryContents["accounts"], key: string): AccountSettings | undefined {
    const record = records[key];
    if (record && !this.parsedRecords.has(key)) {
      const entry: unknown = JSON.parse(this.sealer.open(record.sealedEntry));
      try {
        this.parsedRecords.set(key, parseAccount(entry, this.config));
      } catch {
        // Its tenant or its plugin has left the config. It is listed as not configured.
      }
    }
    return this.parsedRecords.get(key);
  }
}
