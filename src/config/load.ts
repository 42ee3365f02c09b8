import { basename, dirname, resolve } from "node:path";
import type { z } from "zod";
import type { ProviderPlugin } from "../provider/contract.js";
import { UserError } from "../support/errors.js";
import { keepSecret } from "../support/redact.js";
import { type AccountSettings, parseAccount } from "./account.js";
import { readDocument } from "./document.js";
import { readEnvironment } from "./environment.js";
import { describeIssue, type Issue, isMapping, issuesOf, SettingsError, under } from "./issues.js";
import { KEY_FILES } from "./keys.js";
import { loadPlugins, type Plugins } from "./plugins.js";
import { pathFrom, resolveReferences, type Surroundings } from "./references.js";
import { hostSchema, keysAt } from "./schema.js";

export interface Config extends Omit<z.output<typeof hostSchema>, "plugins" | "accounts"> {
  plugins: Plugins;
  accounts: AccountSettings[];
  /** For whoever is looking for the admin token. */
  whereTokenIs?: string;
}

/** Reads a config file, or without one, the environment. Every fault is reported with its place. */
export async function loadConfig(
  file: string | undefined,
  builtIn: ProviderPlugin[],
  env = process.env,
): Promise<Config> {
  const source = file ? readDocument(file) : readEnvironment(env, builtIn);
  try {
    const config = await parseConfig(source.value, builtIn, { folder: resolve(file ? dirname(file) : "."), env });
    return { ...config, whereTokenIs: whereTokenIs(source.value, file) };
  } catch (error) {
    if (!(error instanceof SettingsError)) throw error;
    throw new UserError(
      error.issues.map((issue) => `${source.placeOf(issue.path)}: ${describeIssue(issue)}`).join("\n"),
    );
  }
}

export async function parseConfig(
  written: unknown,
  builtIn: ProviderPlugin[],
  surroundings: Surroundings,
): Promise<Config> {
  const { data: host, error } = hostSchema.safeParse(resolveReferences(written, surroundings));
  if (!host) throw new SettingsError(issuesOf(error, (path) => keysAt(hostSchema, path)));

  const plugins = await loadPlugins(builtIn, host.plugins, surroundings.folder);
  const issues = [...repeats("tenants", host.tenants, "id"), ...repeats("tenants", host.tenants, "apiKey")];
  if (host.database && !host.secretKey) {
    issues.push({
      path: ["database"],
      message: "needs `secretKey` to be set too, so that every replica seals with the same key",
    });
  }
  if (host.tenants.some((tenant) => tenant.apiKey === host.adminToken)) {
    issues.push({ path: ["adminToken"], message: "must differ from every tenant's apiKey" });
  }
  const accounts = host.accounts.flatMap((entry, index) => {
    try {
      return parseAccount(entry, { plugins, tenants: host.tenants });
    } catch (fault) {
      if (!(fault instanceof SettingsError)) throw fault;
      issues.push(...under(["accounts", index], fault.issues));
      return [];
    }
  });
  if (issues.length === 0) issues.push(...repeats("accounts", accounts, "id"));
  if (issues.length > 0) throw new SettingsError(issues);

  for (const value of [
    host.secretKey,
    host.adminToken,
    host.alertUrl,
    host.transcribe?.apiKey,
    ...host.tenants.map((tenant) => tenant.apiKey),
  ]) {
    if (value) keepSecret(value);
  }
  const [program, ...args] = host.transcribe?.command ?? [];
  if (host.transcribe && program?.includes("/"))
    host.transcribe.command = [pathFrom(surroundings.folder, program), ...args];
  return { ...host, dataDir: pathFrom(surroundings.folder, host.dataDir), plugins, accounts };
}

/** Paths are as the file has them, since anyone who opens the console is shown this. */
function whereTokenIs(written: unknown, file: string | undefined): string {
  const { adminToken, dataDir = "./data" } = written as { adminToken?: unknown; dataDir?: unknown };
  const { env, file: path } = isMapping(adminToken) ? adminToken : ({} as Record<string, unknown>);
  if (!adminToken) return `the file ${KEY_FILES.adminToken} in ${typeof dataDir === "string" ? dataDir : "dataDir"}`;
  if (env || !file) return `the variable ${env ?? "TALON_IMESSAGE_ADMIN_TOKEN"}`;
  return path ? `the file ${path}` : `adminToken in ${basename(file)}`;
}

function repeats<Item>(listName: string, items: Item[], key: keyof Item & string): Issue[] {
  return items.flatMap((item, index) => {
    const firstUse = items.findIndex((other) => other[key] === item[key]);
    return firstUse < index
      ? { path: [listName, index, key], message: `is the same as in ${listName}[${firstUse}]; each needs its own` }
      : [];
  });
}

/** How this machine reaches the server. */
export function localUrl({ host, port }: Config["listen"]): string {
  const reachable = host === "0.0.0.0" || host === "::" ? "127.0.0.1" : host;
  return `http://${reachable.includes(":") ? `[${reachable}]` : reachable}:${port}`;
}
