import { timingSafeEqual } from "node:crypto";
import type { FastifyRequest } from "fastify";
import type { Tenant } from "../config/schema.js";
import type { WrongKeys } from "../monitor/wrong-keys.js";
import { digest } from "../support/crypto.js";
import { limits } from "../support/limits.js";
import { MINUTE } from "../support/time.js";
import { HttpError } from "./http.js";

const MOST_ADDRESSES = 10_000;

/** Checks keys in constant time. A good key always gets in: the limit on failures applies to failures alone. */
export class Gatekeeper {
  private readonly tenants: { tenant: Tenant; key: Buffer }[];
  private readonly adminKey: Buffer;
  private readonly failures = new Map<string, number>();
  private windowEndsAt = 0;

  constructor(
    tenants: Tenant[],
    adminToken: string,
    private readonly wrongKeys: WrongKeys,
  ) {
    this.tenants = tenants.map((tenant) => ({ tenant, key: digest(tenant.apiKey) }));
    this.adminKey = digest(adminToken);
  }

  tenantOf(request: FastifyRequest, provider: string): Tenant {
    const offered = offeredKey(request);
    // Every key is compared, so that the time does not tell which one came close.
    const [match] = this.tenants.filter(({ key }) => timingSafeEqual(key, offered));
    if (request.headers.authorization) this.wrongKeys.note(provider, match?.tenant.id);
    if (!match) throw this.refuse(request, "The API key is missing or wrong. It must be a tenant's apiKey.");
    return match.tenant;
  }

  requireAdmin(request: FastifyRequest): void {
    if (!timingSafeEqual(this.adminKey, offeredKey(request)))
      throw this.refuse(request, "The admin token is missing or wrong.");
  }

  refuse({ ip }: FastifyRequest, detail: string): HttpError {
    if (Date.now() > this.windowEndsAt || this.failures.size > MOST_ADDRESSES) {
      this.failures.clear();
      this.windowEndsAt = Date.now() + MINUTE;
    }
    const count = (this.failures.get(ip) ?? 0) + 1;
    this.failures.set(ip, count);
    return count > limits.failedLoginsPerMinute
      ? new HttpError(429, "too_many_failed_logins", `Over ${limits.failedLoginsPerMinute} in a minute. ${detail}`)
      : new HttpError(401, "unauthorized", detail);
  }
}

function offeredKey(request: FastifyRequest): Buffer {
  return digest(/^Bearer +(.+)$/i.exec(request.headers.authorization ?? "")?.[1] ?? "");
}
