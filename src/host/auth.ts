import { timingSafeEqual } from "node:crypto";
import type { FastifyRequest } from "fastify";
import type { Tenant } from "../config/schema.js";
import { digest } from "../support/crypto.js";
import { UserError } from "../support/errors.js";
import { limits } from "../support/limits.js";
import { MINUTE } from "../support/time.js";

const MOST_ADDRESSES = 10_000;

/** Checks keys in constant time. A good key always gets in: the limit on failures applies to failures alone. */
export class Gatekeeper {
  private readonly tenants: { tenant: Tenant; key: Buffer }[];
  private readonly adminKey: Buffer;
  private readonly failures = new Map<string, number>();
  private windowEndsAt = 0;

  constructor(tenants: Tenant[], adminToken: string) {
    this.tenants = tenants.map((tenant) => ({ tenant, key: digest(tenant.apiKey) }));
    this.adminKey = digest(adminToken);
  }

  /** Whose key the request has, if anyone's. */
  tenantOf(request: FastifyRequest): Tenant | undefined {
    const offered = digest(bearerOf(request));
    // Every key is compared, so that the time does not tell which one came close.
    return this.tenants.filter(({ key }) => timingSafeEqual(key, offered))[0]?.tenant;
  }

  requireAdmin(request: FastifyRequest): void {
    if (!timingSafeEqual(this.adminKey, digest(bearerOf(request))))
      throw this.refuse(request, "The admin token is missing or wrong.");
  }

  refuse({ ip }: FastifyRequest, detail: string): UserError {
    if (Date.now() > this.windowEndsAt || this.failures.size > MOST_ADDRESSES) {
      this.failures.clear();
      this.windowEndsAt = Date.now() + MINUTE;
    }
    const count = (this.failures.get(ip) ?? 0) + 1;
    this.failures.set(ip, count);
    return count > limits.failedLoginsPerMinute
      ? new UserError(`Over ${limits.failedLoginsPerMinute} in a minute. ${detail}`, {
          kind: "too_many",
          reason: "too_many_failed_logins",
        })
      : new UserError(detail, { kind: "unauthenticated", reason: "unauthorized" });
  }
}

export function bearerOf(request: FastifyRequest): string {
  return /^Bearer +(.+)$/i.exec(request.headers.authorization ?? "")?.[1] ?? "";
}
