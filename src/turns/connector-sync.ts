/** Makes Talon's Connectors what an account's routes need. What stands in the way is thrown as a ProblemError. */

import { create, equals, fromJson } from "@bufbuild/protobuf";
import type { AccountSettings } from "../config/account.js";
import type { Target } from "../config/routes.js";
import { describeTarget } from "../config/routes.js";
import { ResourceRefSchema } from "../gen/talon/data/data_pb.js";
import type { Resource } from "../gen/talon/resources/resources_pb.js";
import { type ConnectorSpec, ConnectorSpecSchema } from "../gen/talon/resources/resources_pb.js";
import type { Problem } from "../provider/problem.js";
import { ProblemError } from "../support/errors.js";
import { SECOND } from "../support/time.js";
import type { Connector, MatchIndex } from "../talon/connectors.js";
import {
  connectorSpec,
  consumerFor,
  defaultConnector,
  indexesOf,
  leadsTo,
  listConnectors,
  rivalOf,
  routeConnector,
} from "../talon/connectors.js";
import type { Resources } from "../talon/resources.js";
import {
  API_VERSION,
  agentsOfWorkflow,
  conditionsOf,
  findResource,
  findTarget,
  giveTools,
  MCP_SERVER,
  phaseOf,
  settled,
} from "../talon/resources.js";

const LIVE_WITHIN_MS = 10 * SECOND;

/** The Connectors of the account's class. */
export interface Routing {
  indexes: MatchIndex[];
  connectors: Connector[];
}

export interface Synced {
  routing?: Routing;
  problem?: Problem;
  /** Its agents lack the tools until `connect` has made their McpServer. */
  awaitsTools?: boolean;
}

export class ConnectorSync {
  constructor(
    private readonly talon: Resources,
    private readonly settings: AccountSettings,
  ) {}

  async syncRoute(target: Target): Promise<Synced> {
    const { id, agent, connectorClass } = this.settings;
    const resource = await this.require(target);
    const routing = await this.read();
    const usual = routing.connectors.filter(({ name }) =>
      ["group", "dm"].some((type) => name === defaultConnector(id, type).name),
    );
    const inChannel = agent ?? usual.map((each) => leadsTo(each).agent).find(Boolean) ?? "";
    if (target.kind === "channel" && !inChannel)
      throw notReady(
        `No agent is named to answer in ${describeTarget(target)}.`,
        "Set the account's `agent`, and reload.",
      );
    const agents = { agent: [target.name], channel: [inChannel], workflow: agentsOfWorkflow(resource) }[target.kind];
    if (target.kind === "channel") await this.require({ kind: "agent", name: inChannel });
    const awaitsTools = !(await this.equip(agents));
    const { name, match } = routeConnector(id, target);
    await this.put(
      routing,
      name,
      fromJson(ConnectorSpecSchema, connectorSpec(connectorClass, match, consumerFor(target, inChannel))),
    );
    return { routing, awaitsTools };
  }

  async syncDefault(): Promise<Synced> {
    const { id, agent = "", connectorClass } = this.settings;
    const target = { kind: "agent", name: agent } as const;
    await this.require(target);
    const awaitsTools = !(await this.equip([agent]));
    const routing = await this.read();
    const [groups, dms] = [defaultConnector(id, "group"), defaultConnector(id, "dm")];
    const [ofGroups, ofDms] = [groups, dms].map(({ name }) => {
      const found = routing.connectors.find((each) => each.name === name);
      return found && leadsTo(found).agent;
    });
    // `connect --group-agent` may have given the groups an agent of their own, which they keep. They go first, so that a
    // change which is cut short does not look like that.
    for (const connector of ofGroups && ofDms && ofGroups !== ofDms ? [dms] : [groups, dms]) {
      // One that was written by hand for the same chats stays in charge.
      if (rivalOf(connector, routing.indexes, routing.connectors)) continue;
      const wanted = fromJson(
        ConnectorSpecSchema,
        connectorSpec(connectorClass, connector.match, consumerFor(target, agent)),
      );
      // `connect` may have given the groups to a Channel, which they keep.
      const { session, channel } = routing.connectors.find(({ name }) => name === connector.name)?.spec.consumer ?? {};
      const named = { agent: create(ResourceRefSchema, { name: agent }) };
      if (wanted.consumer && (session || channel))
        Object.assign(wanted.consumer, {
          session: session && { ...session, ...named },
          channel: channel && { ...channel, ...named },
        });
      await this.put(routing, connector.name, wanted);
    }
    return { routing: await this.read(), awaitsTools };
  }

  async read(): Promise<Routing> {
    const { namespace, connectorClass: name } = this.settings;
    const connectorClass = await findResource(this.talon, { kind: "ConnectorClass", namespace, name });
    return { indexes: indexesOf(connectorClass), connectors: await listConnectors(this.talon, namespace, name) };
  }

  /** Talon calls a Connector Ready whether its target exists or not. */
  private async require(target: Target): Promise<Resource> {
    const { namespace } = this.settings;
    const resource = await findTarget(this.talon, namespace, target);
    if (resource) return resource;
    throw new ProblemError({
      reason: "target_missing",
      detail: `Texts are routed to ${describeTarget(target)}, which Talon does not have in ${namespace}.`,
      remedy: "Create it, or change the route. Its texts wait.",
    });
  }

  /** False while Talon has no McpServer of ours, without which an Agent must not name it. */
  private async equip(names: string[]): Promise<boolean> {
    const { namespace, offeredTools: tools } = this.settings;
    if (tools.length === 0) return true;
    if (!(await findResource(this.talon, { kind: "McpServer", namespace, name: MCP_SERVER }))) return false;
    for (const agent of await this.talon.list(namespace, "Agent"))
      if (names.includes(agent.metadata?.name ?? "")) await giveTools(this.talon, agent);
    return true;
  }

  /** A Connector is never deleted, since that would lose the Sessions of its chats. */
  private async put({ connectors }: Routing, name: string, wanted: ConnectorSpec): Promise<void> {
    const { namespace } = this.settings;
    const existing = connectors.find((each) => each.name === name);
    const isSame = existing && equals(ConnectorSpecSchema, existing.spec, wanted);
    if (isSame && phaseOf(existing.resource) === "Ready") return;
    if (!isSame || phaseOf(existing.resource) === "Error") {
      const spec = { kind: { case: "connector", value: wanted } } as const;
      await this.talon.apply(namespace, {
        apiVersion: API_VERSION,
        kind: "Connector",
        metadata: { namespace, name },
        spec,
      });
    }
    const resource = await settled(this.talon, { kind: "Connector", namespace, name }, LIVE_WITHIN_MS);
    if (!resource)
      throw notReady(`Talon has not yet acted on the Connector ${name}.`, "Check that Talon's worker is running.");
    if (phaseOf(resource) === "Error")
      throw notReady(
        `The Connector ${name} is in Error: ${conditionsOf(resource)}`,
        "The class needs an index of accountId and chatGuid. `talon-imessage doctor` checks it.",
      );
  }
}

function notReady(detail: string, remedy: string): ProblemError {
  return new ProblemError({ reason: "route_not_ready", detail, remedy });
}
