/** Does for the embedded Talon what `connect` does for another. The accounts' routers make the Connectors. */

import { equals, fromJson } from "@bufbuild/protobuf";
import type { Account } from "../accounts/context.js";
import type { Directory } from "../accounts/directory.js";
import { API_KEY_VARIABLE, classSpec, mcpServerFor } from "../accounts/talon-specs.js";
import type { Embedded } from "../config/embedded.js";
import type { Config } from "../config/load.js";
import { localUrl } from "../config/load.js";
import { endpointName } from "../config/plugins.js";
import { keysOfTenant } from "../config/schema.js";
import type { ConnectorClassSpec, Resource } from "../gen/talon/resources/resources_pb.js";
import { type ResourceSpecJson, ResourceSpecSchema } from "../gen/talon/resources/resources_pb.js";
import { NamespaceService } from "../gen/talon/v1/resources_pb.js";
import { SECOND } from "../support/time.js";
import type { ResourceName, Resources } from "../talon/resources.js";
import {
  API_VERSION,
  conditionsOf,
  findResource,
  MCP_SERVER,
  phaseOf,
  resourcesOf,
  settled,
} from "../talon/resources.js";
import type { Transport } from "../talon/transport.js";
import { HOST_ALIAS } from "./process.js";

const READY_WITHIN_MS = 45 * SECOND;

export interface RunningTalon {
  url: string;
  token: string;
  transport: Transport;
}

/** The name of an agent's provider in Talon. Each has its own, since its model can be at another server. */
export function providerOf(agent: string): string {
  return `for-${agent}`;
}

export function embeddedAccounts(directory: Directory): Account[] {
  return directory.accounts().filter(({ binding }) => binding.tenant === directory.config.tenants[0]?.id);
}

export async function setUp(directory: Directory, { agents }: Embedded, talon: RunningTalon): Promise<void> {
  const resources = resourcesOf(talon.transport);
  const accounts = embeddedAccounts(directory);
  const withTools = accounts.map(({ binding, settings }) => ({ ...binding, tools: settings.offeredTools }));
  for (const [namespace, { binding }] of new Map(accounts.map((each) => [each.settings.namespace, each]))) {
    const here = accounts.filter(({ settings }) => settings.namespace === namespace);
    await talon.transport.call(NamespaceService.method.create, { name: namespace, recursive: true }, 10 * SECOND);
    const hasTools = here.some(({ settings }) => settings.offeredTools.length > 0);
    if (hasTools)
      await put(
        resources,
        { kind: "McpServer", namespace, name: MCP_SERVER },
        { mcpServer: mcpServerFor(directory.config, binding, withTools) },
      );
    for (const { name, instructions, model, sharedNotes } of agents) {
      const modelPolicy = { profiles: [{ name: "default", model: { provider: providerOf(name), name: model.name } }] };
      const agent = {
        modelPolicy,
        systemPrompt: withoutTemplates(instructions),
        mcpServerRefs: hasTools ? [MCP_SERVER] : [],
        // Talon's `files` capability would serve too, but would also show every chat's photos to every other.
        ...(sharedNotes && { capabilities: { memory: ["read", "create", "update"] } }),
      };
      await put(resources, { kind: "Agent", namespace, name }, { agent });
    }
    for (const { kind, name } of here.flatMap(({ settings }) => settings.routes.map(({ target }) => target)))
      if (kind === "channel") await put(resources, { kind: "Channel", namespace, name }, { channel: { title: name } });
  }
  for (const account of new Map(
    accounts.map((each) => [`${each.binding.provider} ${each.binding.registrationId}`, each]),
  ).values())
    await register(directory, account, talon);
}

/** Talon reads a system prompt as a template, and would fail every turn over a stray pair of braces. */
function withoutTemplates(instructions: string): string {
  return instructions.replace(/\{[{%#]/g, '{{ "$&" }}');
}

async function put(talon: Resources, { kind, ...metadata }: ResourceName, json: ResourceSpecJson): Promise<void> {
  const spec = fromJson(ResourceSpecSchema, json);
  const existing = (await findResource(talon, { kind, ...metadata }))?.spec;
  if (!existing || !equals(ResourceSpecSchema, existing, spec))
    await talon.apply(metadata.namespace, { apiVersion: API_VERSION, kind, metadata, spec });
}

/**
 * A class is applied once and never again, since that would take every chat's memory. Talon registers only then, so at
 * later starts we write the registration ourselves, with its new address and a token of our own making.
 */
async function register(directory: Directory, { binding, settings }: Account, talon: RunningTalon): Promise<void> {
  const { config } = directory;
  const resources = resourcesOf(talon.transport);
  const { namespace, connectorClass } = settings;
  const name = { kind: "ConnectorClass", namespace, name: connectorClass };
  const path = `/${endpointName(settings.plugin)}`;
  const existing = await findResource(resources, name);
  // One in Error has no links to Sessions left to lose.
  if (!existing || phaseOf(existing) === "Error") {
    const spec = classSpec(config, binding, { endpoint: HOST_ALIAS + path, apiKey: { env: API_KEY_VARIABLE } });
    const metadata = { namespace, name: connectorClass };
    await resources.apply(namespace, {
      apiVersion: API_VERSION,
      kind: name.kind,
      metadata,
      spec: fromJson(ResourceSpecSchema, { connectorClass: spec }),
    });
  }
  const applied = await settled(resources, name, READY_WITHIN_MS);
  if (!applied || phaseOf(applied) !== "Ready")
    throw new Error(
      `Talon could not register ${connectorClass}. ${applied ? conditionsOf(applied) : "It did not try in time."}`,
    );
  requireReachable(config, applied, path);

  const { registeredAt = Date.now(), clusterId = "talon-cluster" } = directory.link(binding)?.registration ?? {};
  const { tenant, provider, registrationId } = binding;
  await directory.register({
    ...{ tenant, provider, registrationId, clusterId, namespace, connectorClass, registeredAt },
    ...{ callbackBaseUrl: `${talon.url}/v1/connectors`, callbackAuthKind: "bearer", callbackAuthKey: talon.token },
  });
}

/** The class of a Talon that was once run by hand has the address and the key that `connect` gave it. */
function requireReachable(config: Config, { spec }: Resource, path: string): void {
  const { runtime, auth } =
    spec?.kind.case === "connectorClass" ? spec.kind.value : ({} as Partial<ConnectorClassSpec>);
  const addresses = [HOST_ALIAS, localUrl(config.listen), config.publicUrl].map((base) => base + path);
  const key = auth?.apiKey?.plain;
  if (addresses.includes(runtime?.endpoint ?? "") && (!key || config.tenants.flatMap(keysOfTenant).includes(key)))
    return;
  throw new Error(
    `Talon's data was connected to ${runtime?.endpoint}, with the tenant's apiKey of that time. Put \`listen\` and that key back, or move the folder talon out of dataDir to start with no memory.`,
  );
}
