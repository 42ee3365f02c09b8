/** Talon says only that its registration was refused, and not why. So the reason is kept here. */

import type { RegistrationKey } from "../store/bindings.js";
import { qualifiedRegistrationId } from "../store/bindings.js";
import type { Tx } from "../store/events.js";
import { writeMeta } from "../store/meta.js";
import { query, run, type Sql } from "../store/sql.js";
import type { Cause } from "../support/errors.js";

const keyOf = (key: RegistrationKey): string => `refusal ${qualifiedRegistrationId(key)}`;

/** Without a cause, it notes that the latest registration was taken. */
export function noteRefusal(tx: Tx, key: RegistrationKey, cause?: Cause): Promise<void> {
  return writeMeta(tx, keyOf(key), cause ? JSON.stringify(cause) : "");
}

/** Gives a way to look up each owner's. */
export async function readRefusals(sql: Sql): Promise<(key: RegistrationKey) => Cause | undefined> {
  const rows = await run(
    sql,
    query.selectFrom("meta").selectAll().where("key", "like", "refusal %").where("value", "!=", ""),
  );
  const refusals = new Map(rows.map(({ key, value }): [string, Cause] => [key, JSON.parse(value)]));
  return (key) => {
    const cause = refusals.get(keyOf(key));
    const remedy = "Put that right, and run `talon-imessage connect`.";
    return cause && { reason: cause.reason, detail: `This host refused Talon's registration: ${cause.detail}`, remedy };
  };
}
