import type { Problem } from "../provider/problem.js";
import type { Logger } from "../support/log.js";
import { DAY, MINUTE } from "../support/time.js";

const WRONG_KEY: Problem = {
  reason: "api_key_refused",
  detail: "A request to a ConnectorClass endpoint had a wrong API key. If it was Talon's, replies are being refused.",
  remedy: "Give the tenant the apiKey that its class has, or run `talon-imessage connect` to give the class this one.",
};

/**
 * Talon tries nothing twice and tells only its own log, so a wrong key would go unnoticed. Such a request
 * cannot say whose it is: each tenant at that endpoint is warned, until its own key gets in.
 */
export class WrongKeys {
  private readonly lastRefusals = new Map<string, { at: number; loggedAt: number; letInSince: Set<string> }>();

  constructor(private readonly log: Logger) {}

  /** `tenant` is whose key was offered, or undefined for a wrong one. */
  note(provider: string, tenant: string | undefined): void {
    const last = this.lastRefusals.get(provider);
    if (tenant) return void last?.letInSince.add(tenant);
    const at = Date.now();
    const loggedAt = last && at - last.loggedAt < MINUTE ? last.loggedAt : at;
    this.lastRefusals.set(provider, { at, loggedAt, letInSince: new Set() });
    const { reason, detail, remedy } = WRONG_KEY;
    if (loggedAt !== last?.loggedAt) this.log.warn({ provider, reason, remedy }, detail);
  }

  warningFor({ provider, tenant }: { provider: string; tenant: string }): Problem | undefined {
    const last = this.lastRefusals.get(provider);
    return last && Date.now() - last.at < DAY && !last.letInSince.has(tenant) ? WRONG_KEY : undefined;
  }
}
