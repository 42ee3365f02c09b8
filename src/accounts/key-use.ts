/** When each of a tenant's previous keys was last presented, to any replica. */

import type { Tenant } from "../config/schema.js";
import type { Tx } from "../store/events.js";
import { readMeta, writeMeta } from "../store/meta.js";
import type { Sql } from "../store/sql.js";
import { shortHash } from "../support/crypto.js";

const keyOf = ({ id }: Tenant, apiKey: string): string => `used ${id} ${shortHash(apiKey).slice(0, 8)}`;

export function noteKeyUse(tx: Tx, tenant: Tenant, apiKey: string): Promise<void> {
  return writeMeta(tx, keyOf(tenant, apiKey), String(Date.now()));
}

/** In the order of `previousApiKeys`. Zero for one that has not been used since it became a previous one. */
export function previousKeyUses(sql: Sql, tenant: Tenant): Promise<number[]> {
  return Promise.all(
    tenant.previousApiKeys.map(async (apiKey) => Number((await readMeta(sql, keyOf(tenant, apiKey))) ?? 0)),
  );
}
