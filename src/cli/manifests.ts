import { stringify } from "yaml";
import { registrationKeyOf } from "../accounts/registration-key.js";
import { API_KEY_VARIABLE, classSpec, mcpServerFor, urlForTalon } from "../accounts/talon-specs.js";
import type { Config } from "../config/load.js";
import { endpointName } from "../config/plugins.js";
import type { Target } from "../config/routes.js";
import type { ConnectorSecretRefJson, ResourceSpecJson } from "../gen/talon/resources/resources_pb.js";
import type { RegistrationKey } from "../store/bindings.js";
import { UserError } from "../support/errors.js";
import { SECOND } from "../support/time.js";
import { connectorSpec, consumerFor, defaultConnector } from "../talon/connectors.js";
import { API_VERSION, MCP_SERVER } from "../talon/resources.js";
import { adminClient } from "./admin-client.js";
import type { Invocation } from "./invocation.js";

export interface RoutingOptions {
  /** Without it, each account's own `agent`. */
  agent?: string;
  /** False leaves out the Connectors. */
  routes: boolean;
  groups?: "session" | "channel" | "none";
  groupAgent?: string;
  channel: string;
  tenant?: string;
  account?: string;
  apiKeyEnv?: string;
  inlineKey?: boolean;
}

export interface Manifest {
  apiVersion: string;
  kind: "ConnectorClass" | "Connector" | "Channel" | "McpServer";
  metadata: { namespace: string; name: string };
  /** Keyed by its kind, as the resource API takes it. */
  spec: ResourceSpecJson;
}

export type RoutedAccount = RegistrationKey & { id: string; tools: string[]; agent?: string };

/** A Talon is one tenant's, so the accounts of two are never mixed. */
export function chooseAccounts<Chosen extends RoutedAccount>(
  accounts: Chosen[],
  { tenant, account }: RoutingOptions,
): Chosen[] {
  const chosen = accounts.filter((each) => (!tenant || each.tenant === tenant) && (!account || each.id === account));
  const tenants = [...new Set(chosen.map((each) => each.tenant))];
  if (accounts.length === 0)
    throw new UserError("There is no account yet. Add one to the config, or run `talon-imessage accounts add`.");
  if (chosen.length === 0) {
    throw new UserError(
      `No account matches. There are: ${accounts.map((each) => `${each.id} (tenant ${each.tenant})`).join(", ")}.`,
    );
  }
  if (tenants.length > 1) throw new UserError(`Choose whose Talon this is with --tenant: ${tenants.join(" or ")}.`);
  return chosen;
}

/** The host would put an account's own `agent` back, so another is refused. */
function agentFor(account: RoutedAccount, { agent, groupAgent }: RoutingOptions): string | undefined {
  const other = [agent, groupAgent].find((each) => each && account.agent && each !== account.agent);
  if (other)
    throw new UserError(
      `The account ${account.id} has \`agent: ${account.agent}\` in its settings. To have ${other} answer, change that, or add a route. Nothing was changed.`,
    );
  return agent ?? (account.agent || undefined);
}

/** In the order in which they must be applied. */
export function manifestsFor(config: Config, everyAccount: RoutedAccount[], options: RoutingOptions): Manifest[] {
  const manifests = new Map<string, Manifest>();
  for (const account of chooseAccounts(everyAccount, options)) {
    const [, namespace = "", , className = ""] = account.registrationId.split("/").map(decodeURIComponent);
    const add = (kind: Manifest["kind"], name: string, spec: ResourceSpecJson): void => {
      manifests.set(`${kind}/${namespace}/${name}`, {
        apiVersion: API_VERSION,
        kind,
        metadata: { namespace, name },
        spec,
      });
    };
    const route = (type: string, target: Target, agent: string): void => {
      const { name, match } = defaultConnector(account.id, type);
      add("Connector", name, { connector: connectorSpec(className, match, consumerFor(target, agent)) });
    };

    // Before the class, since the host gives its agents the tools as soon as Talon registers.
    if (account.tools.length > 0)
      add("McpServer", MCP_SERVER, { mcpServer: mcpServerFor(config, account, everyAccount) });
    const endpoint = `${urlForTalon(config)}/${endpointName({ name: account.provider })}`;
    add("ConnectorClass", className, {
      connectorClass: classSpec(config, account, { endpoint, apiKey: apiKeyOf(config, account, options) }),
    });
    const agent = options.routes && agentFor(account, options);
    if (!agent) continue;
    const { groups = "session", groupAgent = agent, channel } = options;
    route("dm", { kind: "agent", name: agent }, agent);
    if (groups === "channel") add("Channel", channel, { channel: { title: "iMessage groups" } });
    if (groups !== "none")
      route(
        "group",
        groups === "channel" ? { kind: "channel", name: channel } : { kind: "agent", name: groupAgent },
        groupAgent,
      );
  }
  return [...manifests.values()];
}

function apiKeyOf(
  { tenants }: Config,
  { tenant }: RoutedAccount,
  { inlineKey, apiKeyEnv }: RoutingOptions,
): ConnectorSecretRefJson {
  return inlineKey
    ? { plain: tenants.find(({ id }) => id === tenant)?.apiKey }
    : { env: apiKeyEnv ?? API_KEY_VARIABLE };
}

/** With the keys of these accounts' tenants, if they are needed and the file lacks one. */
export async function configFor(run: Invocation, accounts: RoutedAccount[], options: RoutingOptions): Promise<Config> {
  const config = await run.config();
  const isInFile = ({ tenant }: RoutedAccount): boolean => config.tenants.some(({ id }) => id === tenant);
  const isEnough = !options.inlineKey || chooseAccounts(accounts, options).every(isInFile);
  return isEnough ? config : (await import("./open-read-only.js")).withAddedTenants(config);
}

export async function printManifests(run: Invocation, options: RoutingOptions): Promise<void> {
  const config = await run.config();
  // Only a running host knows the accounts that were added at run time.
  const running = await (await adminClient(run, 5 * SECOND)).getStatus({}).catch(() => undefined);
  const added = running?.accounts.filter((account) => !account.fromConfig) ?? [];
  const accounts = [
    ...config.accounts.map((each) => ({
      id: each.id,
      tools: each.offeredTools,
      agent: each.agent,
      ...registrationKeyOf(each),
    })),
    ...added,
  ];
  const unrouted = options.routes && !options.agent && chooseAccounts(accounts, options).find(({ agent }) => !agent);
  if (unrouted) throw noAgentNamed(unrouted.id);
  const documents = manifestsFor(await configFor(run, accounts, options), accounts, options).map((manifest) => ({
    ...manifest,
    spec: Object.values(manifest.spec)[0],
  }));
  const notes = [
    "# Applying a ConnectorClass again, even unchanged, starts every conversation on a new Session.",
    ...(documents.some(({ kind }) => kind === "McpServer")
      ? [`# For the tools, add ${MCP_SERVER} to the mcpServerRefs of each Agent that is named below.`]
      : []),
    ...(options.inlineKey
      ? []
      : [`# Talon's environment must have the tenant's apiKey in ${options.apiKeyEnv ?? API_KEY_VARIABLE}.`]),
  ];
  run.print(
    documents,
    `${notes.join("\n")}\n${documents
      .map((document) => stringify(document, { version: "1.1", aliasDuplicateObjects: false }))
      .join("---\n")
      .trimEnd()}`,
  );
}

export function noAgentNamed(accountId: string): UserError {
  return new UserError(
    `Name the agent that answers ${accountId} with --agent, or with that account's \`agent\`. With --no-routes you write the Connectors yourself.`,
  );
}
