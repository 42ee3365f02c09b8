import type { Directory } from "../accounts/directory.js";
import { connectTo } from "../accounts/identity.js";
import type { AccountSettings } from "../config/account.js";
import type { Resource } from "../gen/talon/resources/resources_pb.js";
import { ResourceService } from "../gen/talon/v1/resources_pb.js";
import type { Account } from "../gen/talon_imessage/admin/v1/admin_pb.js";
import type { Connection } from "../provider/contract.js";
import { problemOf } from "../provider/problem.js";
import type { Owner } from "../store/bindings.js";
import { knownAgents } from "../store/sessions.js";
import { atMost, SECOND } from "../support/time.js";
import { TalonError } from "../talon/failure.js";
import { TalonLink } from "../talon/link.js";
import { keyExpiry, keyWarning, NOT_REGISTERED } from "../talon/registration.js";

export interface Check {
  name: string;
  account?: string;
  result: "ok" | "warn" | "fail";
  detail: string;
  fix?: string;
}

type Explained = { detail: string; remedy?: string };

export const passed = (name: string, detail: string): Check => ({ name, result: "ok", detail });
export const failed = (name: string, { detail, remedy }: Explained): Check => ({
  name,
  result: "fail",
  detail,
  fix: remedy || "Look in the host's log.",
});
const warned = (name: string, { detail, remedy }: Explained): Check => ({ name, result: "warn", detail, fix: remedy });

const LIVE_WITHIN_MS = 5 * SECOND;

/** `reported` is the running host's view, which has seen traffic that a check cannot. */
export async function checkProvider(settings: AccountSettings, reported: Account | undefined): Promise<Check[]> {
  const connection = await connectTo(settings);
  try {
    const { warnings = [] } = await connection.identify();
    const checks = [
      passed("login", `${settings.plugin.title} accepts the credentials.`),
      ...warnings.map((warning) => warned("provider", warning)),
    ];
    if (warnings.length === 0) checks.push(passed("provider", "Every feature is available."));
    const aboutLive = reported?.reason.startsWith("live_");
    checks.push(reported && aboutLive ? failed("live events", reported) : await checkLive(connection));
    if (reported && reported.status !== "connected" && !aboutLive) checks.push(failed("status", reported));
    if (settings.allowFrom.length + settings.groups.allow.length === 0) {
      checks.push(
        warned("access", {
          detail: "The config lets nobody in.",
          remedy: "Fill in allowFrom, or run `talon-imessage senders allow`.",
        }),
      );
    }
    return checks;
  } catch (error) {
    return [failed("login", problemOf(error))];
  } finally {
    await connection.close();
  }
}

async function checkLive(connection: Connection): Promise<Check> {
  let check = warned("live events", { detail: "No live connection was reported, so messages come by polling." });
  const reported = new Promise<void>((resolve) => {
    const live = (_line: string, problem?: Explained): void => {
      check = problem ? failed("live events", problem) : passed("live events", "The live connection opens.");
      resolve();
    };
    connection.watch({ lines() {}, wake() {}, live });
  });
  await atMost(LIVE_WITHIN_MS, reported);
  return check;
}

export async function checkTalon(directory: Directory, accountId: string, owner: Owner): Promise<Check[]> {
  const link = directory.link(owner);
  if (!link) return [failed("registration", NOT_REGISTERED)];
  const { registration } = link;
  const [warning, expiry] = [keyWarning(registration), keyExpiry(registration)];
  const checks = [passed("registration", `${registration.registrationId}.`)];
  if (warning) checks.push(((expiry ?? 0) < Date.now() ? failed : warned)("callback key", warning));
  else
    checks.push(
      passed(
        "callback key",
        expiry ? `It is valid until ${new Date(expiry).toISOString().slice(0, 10)}.` : "It names no expiry.",
      ),
    );

  // A Connector may sit in a descendant namespace, which cannot be listed unless it is known.
  const binding = directory.account(accountId)?.binding;
  const used = binding ? await knownAgents(directory.store.journal.sql, binding.id) : [];
  try {
    const connectors = await listConnectors(
      link,
      new Set([registration.namespace, ...used.map(({ namespace }) => namespace)]),
    );
    checks.push(
      passed("Talon", "It answers, and takes the callback key."),
      ...checkRoutes(connectors, registration.connectorClass, accountId),
    );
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

async function listConnectors({ registration, tenant }: TalonLink, namespaces: Set<string>): Promise<Resource[]> {
  const over = async (callbackTransport: typeof tenant.callbackTransport): Promise<Resource[]> => {
    const link = new TalonLink(registration, { ...tenant, callbackTransport });
    const lists = await Promise.all(
      [...namespaces].map((ns) => link.call(ResourceService.method.list, { ns, kind: "Connector" }, 10 * SECOND)),
    );
    return lists.flatMap(({ resources }) => resources);
  };
  if (tenant.callbackTransport !== "auto") return over(tenant.callbackTransport);
  return over("grpc").catch((error: unknown) =>
    error instanceof TalonError && error.heardFrom === "other" ? over("grpc-web") : Promise.reject(error),
  );
}

function checkRoutes(connectors: Resource[], connectorClass: string, accountId: string): Check[] {
  const checks = connectors.flatMap(({ metadata, spec, status }): Check[] => {
    const connector = spec?.kind.case === "connector" ? spec.kind.value : undefined;
    if (connector?.classRef?.name !== connectorClass || (connector.matchFields.accountId ?? accountId) !== accountId)
      return [];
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
