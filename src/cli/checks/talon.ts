import type { Directory } from "../../accounts/directory.js";
import { readRefusals } from "../../accounts/refusals.js";
import type { Resource } from "../../gen/talon/resources/resources_pb.js";
import { ResourceService } from "../../gen/talon/v1/resources_pb.js";
import type { RegistrationKey } from "../../store/bindings.js";
import { JOURNAL_FORMAT } from "../../store/migrations.js";
import { recentSessions } from "../../store/turns.js";
import { SECOND } from "../../support/time.js";
import { TalonError } from "../../talon/failure.js";
import type { TalonLink } from "../../talon/link.js";
import { keyExpiry, keyWarning, NOT_REGISTERED } from "../../talon/registration.js";
import { type Check, failed, passed, warned } from "./check.js";
import { checkTools } from "./tools.js";

export async function checkTalon(directory: Directory, accountId: string, owner: RegistrationKey): Promise<Check[]> {
  const link = directory.link(owner);
  const refusal = (await readRefusals(directory.store.journal.sql))(owner);
  if (!link || refusal) return [failed("registration", refusal ?? NOT_REGISTERED)];
  const { registration } = link;
  const warning = keyWarning(registration);
  const expiry = keyExpiry(registration);
  const checks = [passed("registration", `${registration.registrationId}.`)];
  if (warning) checks.push(((expiry ?? 0) < Date.now() ? failed : warned)("callback key", warning));
  else
    checks.push(
      passed(
        "callback key",
        expiry ? `It is valid until ${new Date(expiry).toISOString().slice(0, 10)}.` : "It names no expiry.",
      ),
    );

  const problem = await link.check();
  if (problem) return [...checks, failed("Talon", problem)];

  // A Connector may sit in a descendant namespace, which cannot be listed unless it is known.
  const binding = directory.account(accountId)?.binding;
  const { format, journal } = directory.store;
  const used = binding && format === JOURNAL_FORMAT ? await recentSessions(journal.sql, binding.id, []) : [];
  try {
    const namespaces = new Set([registration.namespace, ...used.map(({ namespace }) => namespace)]);
    const connectors = await list(link, "Connector", namespaces);
    const routes = connectors.filter(({ spec }) => {
      const connector = spec?.kind.case === "connector" ? spec.kind.value : undefined;
      return (
        connector?.classRef?.name === registration.connectorClass &&
        (connector.matchFields.accountId ?? accountId) === accountId
      );
    });
    checks.push(
      passed("Talon", "It answers, and takes the callback key."),
      checkClass(link, await list(link, "ConnectorClass", [registration.namespace])),
      ...checkRoutes(routes),
    );
    const { agents, missing } = await agentsOf(link, routes);
    checks.push(...missing);
    if (directory.account(accountId)?.settings.tools.length)
      checks.push(await checkTools(directory, { link, owner }, agents));
  } catch (error) {
    if (!(error instanceof TalonError)) throw error;
    const cannotAsk = {
      detail: "This Talon's routes cannot be listed over its callback transport.",
      remedy: "Send a text, and look at `talon-imessage status`.",
    };
    checks.push(error.kind === "talon_unsupported" ? warned("Talon", cannotAsk) : failed("Talon", error.problem));
  }
  return checks;
}

async function list(link: TalonLink, kind: string, namespaces: Iterable<string>): Promise<Resource[]> {
  const lists = await Promise.all(
    [...namespaces].map((ns) => link.call(ResourceService.method.list, { ns, kind }, 10 * SECOND)),
  );
  return lists.flatMap(({ resources }) => resources);
}

/** Talon calls a Connector Ready whether its agent exists or not. */
async function agentsOf(link: TalonLink, routes: Resource[]): Promise<{ agents: Resource[]; missing: Check[] }> {
  const agents = [] as Resource[];
  const missing = [] as Check[];
  for (const { metadata, spec } of routes) {
    const consumer = spec?.kind.case === "connector" ? spec.kind.value.consumer : undefined;
    const named = consumer?.session?.agent ?? consumer?.channel?.agent;
    if (!named) continue;
    const all = await list(link, "Agent", [named.namespace || (metadata?.namespace ?? "")]);
    const agent = all.find((each) => each.metadata?.name === named.name);
    const detail = `Connector ${metadata?.name} names the agent "${named.name}", which does not exist.`;
    if (!agent)
      missing.push(
        failed("agent", { detail, remedy: "Create that agent, or run `talon-imessage connect` with one that exists." }),
      );
    else if (consumer?.session) agents.push(agent);
  }
  return { agents, missing };
}

/** A registration outlives its class, and says nothing of the key that the class has now. */
function checkClass({ registration, tenant }: TalonLink, classes: Resource[]): Check {
  const name = `ConnectorClass ${registration.connectorClass}`;
  const fails = (how: string): Check =>
    failed("class", { detail: `${name} ${how}`, remedy: "Run `talon-imessage connect`." });
  const { spec, status } = classes.find(({ metadata }) => metadata?.name === registration.connectorClass) ?? {};
  if (spec?.kind.case !== "connectorClass") return fails("is no longer in Talon.");
  const { phase = "", conditions = [] } = status?.kind.value ?? {};
  if (phase !== "Ready") return fails(`is not Ready: ${conditions.map(({ message }) => message).join("; ")}`);
  const key = spec.kind.value.auth?.apiKey?.plain;
  if (key && tenant.previousApiKeys.includes(key))
    return warned("class", {
      detail: `${name} has one of its tenant's previousApiKeys, which still works.`,
      remedy: "Before you drop that key, run `talon-imessage connect --reregister`. It starts new Sessions.",
    });
  return key && key !== tenant.apiKey
    ? fails("has another API key than its tenant here, so its replies are refused.")
    : passed("class", `${name} is Ready.`);
}

function checkRoutes(routes: Resource[]): Check[] {
  const checks = routes.flatMap(({ metadata, spec, status }): Check[] => {
    const connector = spec?.kind.case === "connector" ? spec.kind.value : undefined;
    if (!connector) return [];
    const name = `Connector ${metadata?.name}`;
    const { phase = "", conditions = [] } = status?.kind.value ?? {};
    if (!connector.enabled)
      return [warned("routes", { detail: `${name} is not enabled.`, remedy: "Set `enabled: true` on it." })];
    if (phase !== "Ready") {
      return [
        failed("routes", {
          detail: `${name} is not Ready: ${conditions.map(({ message }) => message).join("; ")}`,
          remedy: "Correct it and apply it again.",
        }),
      ];
    }
    if (!connector.consumer?.session?.sessionId) return [passed("routes", `${name} is Ready.`)];
    const detail = `${name} pins a Session. Talon then delivers no reply, or delivers it to whichever chat made that Session.`;
    return [warned("routes", { detail, remedy: "Remove its sessionId and use `continuity: reuse`." })];
  });
  return checks.length > 0
    ? checks
    : [
        failed("routes", {
          detail: "No Connector routes this account's messages.",
          remedy: "Run `talon-imessage connect`.",
        }),
      ];
}
