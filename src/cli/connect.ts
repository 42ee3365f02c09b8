import { create, equals, fromJson } from "@bufbuild/protobuf";
import { type Client, Code, ConnectError } from "@connectrpc/connect";
import type { Config } from "../config/load.js";
import { keysOfTenant } from "../config/schema.js";
import { type Resource, ResourceManifestSchema, ResourceSpecSchema } from "../gen/talon/resources/resources_pb.js";
import { ResourceService } from "../gen/talon/v1/resources_pb.js";
import type { Account, GetStatusResponse } from "../gen/talon_imessage/admin/v1/admin_pb.js";
import { explain, UserError } from "../support/errors.js";
import { SECOND, sleep } from "../support/time.js";
import { registrationIdOf } from "../talon/registration.js";
import { type AdminClient, adminClient } from "./admin-client.js";
import type { Invocation } from "./invocation.js";
import { giveLastingKeys } from "./lasting-key.js";
import {
  chooseAccounts,
  configFor,
  type Manifest,
  MCP_SERVER,
  manifestsFor,
  type RoutingOptions,
} from "./manifests.js";
import { type Gateway, talonClient, talonUrl } from "./talon-client.js";

interface Options extends RoutingOptions, Gateway {
  lastingKey: boolean;
  reregister?: boolean;
  keepSessions?: boolean;
  yes?: boolean;
}

type Talon = Client<typeof ResourceService>;

const READY_WITHIN_MS = 45 * SECOND;

export async function connect(run: Invocation, options: Options): Promise<void> {
  const admin = await adminClient(run);
  const status = await admin.getStatus({});
  const configured = status.accounts.filter(({ reason }) => reason !== "not_configured");
  const accounts = chooseAccounts(configured, options);
  const registered = new Set(accounts.filter((account) => account.registered).map((account) => account.registrationId));
  const routing = { ...options, inlineKey: !options.apiKeyEnv };
  const config = await configFor(run, configured, routing);
  const manifests = manifestsFor(config, configured, routing);
  const talon = talonClient(ResourceService, options);
  await requireAgents(talon, manifests, options);
  if (!options.reregister)
    await requireOwnCluster(talon, manifests, { config, status, tenant: accounts[0]?.tenant }, options);

  const previousKeys = config.tenants.find(({ id }) => id === accounts[0]?.tenant)?.previousApiKeys ?? [];
  // All is decided before anything is applied, so that a refusal changes nothing.
  const steps: { manifest: Manifest; action: "created" | "updated" | "unchanged" }[] = [];
  for (const manifest of manifests) {
    const { kind, metadata } = manifest;
    const existing = await find(talon, kind, metadata);
    const isRegistered = registered.has(registrationIdOf(metadata.namespace, metadata.name));
    const cause = existing && whyApplyAgain(manifest, existing, { ...options, isRegistered, previousKeys });
    if (cause && kind === "ConnectorClass") await confirmWipe(run, { name: metadata.name, cause }, options);
    steps.push({ manifest, action: existing ? (cause ? "updated" : "unchanged") : "created" });
  }
  for (const { manifest, action } of steps) {
    const { kind, metadata } = manifest;
    if (action !== "unchanged")
      await talon.create({ ns: metadata.namespace, manifest: fromJson(ResourceManifestSchema, { ...manifest }) });
    if (kind.startsWith("Connector")) await waitUntilReady(talon, manifest, () => ownRefusal(admin, accounts));
  }
  const results: { kind: string; namespace: string; name: string; action: string }[] = steps.map(
    ({ manifest: { kind, metadata }, action }) => ({ kind, ...metadata, action }),
  );
  for (const { metadata } of manifests.filter(({ kind }) => kind === "McpServer")) {
    for (const name of new Set([
      options.agent,
      ...(options.groups === "session" ? [options.groupAgent ?? options.agent] : []),
    ])) {
      const agent = { namespace: metadata.namespace, name };
      results.push({ kind: "Agent", ...agent, action: await giveTools(talon, agent) });
    }
  }
  const keyed = options.lastingKey ? await giveLastingKeys(run, admin, accounts, options) : [];
  await requireCallbacks(admin, accounts);
  const lines = results.map(({ kind, namespace, name, action }) => `${kind} ${namespace}/${name}: ${action}`);
  const keys = keyed.map((namespace) => `Made a lasting API key for ${namespace}, so there is nothing to renew.`);
  run.print(
    { resources: results, lastingKeys: keyed },
    [...lines, ...keys, "", "Ready. Send a text to try it."].join("\n"),
  );
}

async function find(
  talon: Talon,
  kind: string,
  { namespace, name }: Manifest["metadata"],
): Promise<Resource | undefined> {
  try {
    return (await talon.get({ ns: namespace, kind, name })).resource;
  } catch (error) {
    if (error instanceof ConnectError && error.code === Code.NotFound) return undefined;
    throw error;
  }
}

async function requireAgents(
  talon: Talon,
  manifests: Manifest[],
  { agent, groupAgent = agent }: Options,
): Promise<void> {
  for (const namespace of new Set(manifests.map(({ metadata }) => metadata.namespace))) {
    for (const name of new Set([agent, groupAgent])) {
      if (await find(talon, "Agent", { namespace, name })) continue;
      const { resources } = await talon.list({ ns: namespace, kind: "Agent" });
      const known = resources.map(({ metadata }) => metadata?.name).join(", ") || "none";
      throw new UserError(
        `Talon has no agent "${name}" in the namespace ${namespace}. Its agents: ${known}. Nothing was changed.`,
      );
    }
  }
}

/** The rest of the Agent goes back as it came, with the fields that we do not know. Its Sessions are kept. */
async function giveTools(talon: Talon, agent: Manifest["metadata"]): Promise<"updated" | "unchanged"> {
  const { apiVersion, kind, metadata, spec } = (await find(talon, "Agent", agent)) as Resource;
  if (spec?.kind.case !== "agent" || spec.kind.value.mcpServerRefs.includes(MCP_SERVER)) return "unchanged";
  spec.kind.value.mcpServerRefs.push(MCP_SERVER);
  await talon.create({ ns: agent.namespace, manifest: { apiVersion, kind, metadata, spec } });
  return "updated";
}

/** With the wrong --tenant, one cluster would take over another's accounts. */
async function requireOwnCluster(
  talon: Talon,
  manifests: Manifest[],
  { config, status, tenant }: { config: Config; status: GetStatusResponse; tenant: string | undefined },
  options: Options,
): Promise<void> {
  const mixUp = (cause: string): UserError =>
    new UserError(`${cause} Check --tenant and --talon, or add --reregister to move it. Nothing was changed.`);
  for (const { kind, metadata } of manifests.filter((each) => each.kind === "ConnectorClass")) {
    const spec = (await find(talon, kind, metadata))?.spec?.kind;
    const key = spec?.case === "connectorClass" ? spec.value.auth?.apiKey?.plain : undefined;
    const owner = config.tenants.find((each) => keysOfTenant(each).includes(key ?? ""))?.id ?? tenant;
    if (owner !== tenant)
      throw mixUp(`This Talon's ${metadata.name} belongs to the tenant ${owner}, not to ${tenant}.`);

    const id = registrationIdOf(metadata.namespace, metadata.name);
    const known = status.registrations.find((each) => each.tenant === tenant && each.registrationId === id);
    const origin = known && new URL(known.callbackUrl).origin;
    if (!spec && origin && origin !== new URL(talonUrl(options)).origin)
      throw mixUp(`The tenant ${tenant} is registered with another Talon, at ${origin}.`);
  }
}

function whyApplyAgain(
  manifest: Manifest,
  existing: Resource,
  options: Options & { isRegistered: boolean; previousKeys: string[] },
): string | undefined {
  if (manifest.kind === "Channel") return undefined;
  const isClass = manifest.kind === "ConnectorClass";
  if (isClass && options.reregister) return "--reregister was given";
  if (existing.status?.kind.value?.phase === "Error") return "it is in Error";
  if (isClass && !options.isRegistered) return "it is not registered with this host";

  const wanted = fromJson(ResourceSpecSchema, manifest.spec);
  const actual = existing.spec ?? create(ResourceSpecSchema);
  // A key that Talon reads from its own environment cannot be compared, and the registration shows that it works.
  // One that is still accepted is not worth every chat's memory either.
  if (
    wanted.kind.case === "connectorClass" &&
    actual.kind.case === "connectorClass" &&
    (actual.kind.value.auth?.apiKey?.env ||
      options.previousKeys.includes(actual.kind.value.auth?.apiKey?.plain ?? "")) &&
    !options.apiKeyEnv
  ) {
    wanted.kind.value.auth = actual.kind.value.auth;
  }
  return equals(ResourceSpecSchema, wanted, actual) ? undefined : "it differs from what this config needs";
}

async function confirmWipe(
  run: Invocation,
  { name, cause }: { name: string; cause: string },
  { yes, reregister, keepSessions }: Options,
): Promise<void> {
  const cost = "Every conversation then starts a new Session, without its memory.";
  if (keepSessions)
    throw new UserError(
      `ConnectorClass ${name} would have to be applied again, because ${cause}. ${cost} Nothing was changed, since --keep-sessions was given.`,
    );
  run.warn(
    `Warning: ConnectorClass ${name} will be applied again, because ${cause}. ${cost} --keep-sessions refuses instead.`,
  );
  if (!yes && !reregister) await run.confirm("Go on?", "--yes or --reregister");
}

/** Talon is Ready once it has reached us, which says nothing of the way back. */
async function requireCallbacks(admin: AdminClient, accounts: Account[]): Promise<void> {
  for (const { id } of new Map(accounts.map((account) => [account.registrationId, account])).values()) {
    const { problem } = await admin.checkTalon({ accountId: id });
    if (problem) throw new UserError(`The resources are applied, but no text can reach Talon. ${explain(problem)}`);
  }
}

async function ownRefusal(admin: AdminClient, chosen: Account[]): Promise<string | undefined> {
  const { accounts } = await admin.getStatus({});
  return accounts.find(({ id, refused }) => refused && chosen.some((each) => each.id === id))?.talon?.detail;
}

async function waitUntilReady(
  talon: Talon,
  { kind, metadata, spec }: Manifest,
  whyRefused: () => Promise<string | undefined>,
): Promise<void> {
  const subject = `${kind} ${metadata.namespace}/${metadata.name}`;
  for (const giveUpAt = Date.now() + READY_WITHIN_MS; Date.now() < giveUpAt; await sleep(100)) {
    const resource = await find(talon, kind, metadata);
    const progress = resource?.status?.kind.value;
    if (!progress || progress.observedGeneration < (resource.metadata?.generation ?? 0n)) continue;
    if (progress.phase === "Ready") return;
    if (progress.phase !== "Error") continue;
    const endpoint = spec.connectorClass?.runtime?.endpoint;
    const hint = endpoint
      ? `\n${(await whyRefused()) ?? `Talon must reach ${endpoint} with the tenant's apiKey. If it runs elsewhere, set publicUrl and listen.`}`
      : "";
    throw new UserError(
      `${subject} is in Error: ${progress.conditions.map(({ message }) => message).join("; ")}${hint}`,
    );
  }
  throw new UserError(
    `${subject} was not Ready after ${READY_WITHIN_MS / SECOND} s. Check that Talon's worker is running.`,
  );
}
