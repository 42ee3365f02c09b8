/** What passes from a binding to the one that follows it, and what must not. */

import {
  type Binding,
  endBinding,
  getBinding,
  type RegistrationKey,
  sameRegistration,
  updateBinding,
} from "./bindings.js";
import type { BindingId } from "./ids.js";
import { inboxScope } from "./messages.js";
import { recheckSessions } from "./sessions.js";
import { query, run, type Sql } from "./sql.js";
import { formerTenant } from "./tenant-data.js";

/** For the same owner under a new name: everything passes, and the old binding ends empty. */
export async function moveToRenamedAccount(tx: Sql, from: Binding, to: BindingId): Promise<void> {
  await endBinding(tx, from.id);
  await run(tx, query.deleteFrom("cursors").where("binding", "=", to));
  const { notBefore, historyFrom, linesSeenAt } = from;
  await updateBinding(tx, to, { notBefore, historyFrom, linesSeenAt });

  // A decision that was made under the new name is the newer one.
  for (const [table, key] of [
    ["senders", "key"],
    ["modes", "chat"],
    ["schedules", "key"],
    ["tallies", "sender"],
  ] as const) {
    const decided = query.selectFrom(table).select(key).where("binding", "=", to);
    await run(tx, query.deleteFrom(table).where("binding", "=", from.id).where(key, "in", decided));
  }
  const inbox = query.updateTable("messages").where("scope", "=", inboxScope(from.id));
  await run(tx, inbox.set({ scope: inboxScope(to) }));
  for (const table of [
    "cursors",
    "messages",
    "entries",
    "chats",
    "modes",
    "sessions",
    "senders",
    "schedules",
    "uploads",
    "callers",
    "tallies",
  ] as const)
    await run(tx, query.updateTable(table).set({ binding: to }).where("binding", "=", from.id));
  await recheckSessions(tx, to, 0);
}

/**
 * Gives a binding its identity, without that identity's past if it was someone else's. The cursors stay even when
 * the identity changes, since a Mac can report another one for the same log.
 */
export async function takeIdentity(tx: Sql, id: BindingId, identity: string): Promise<void> {
  const binding = await getBinding(tx, id);
  const now = Date.now();
  const changed = binding.identity !== null && binding.identity !== identity;
  const leftAt = await lastHeldByAnother(tx, binding, identity);
  await updateBinding(tx, binding.id, {
    identity,
    historyFrom: changed ? now : Math.max(binding.historyFrom, leftAt),
    ...(changed && { linesSeenAt: now, notBefore: Math.max(binding.notBefore, leftAt) }),
  });
  await carryMarks(tx, binding, identity);
  if (!changed) return;
  await run(tx, query.updateTable("cursors").set({ since: now }).where("binding", "=", binding.id));
  // A retired copy records who had the old identity, and until when.
  const { id: _id, ...former } = binding;
  const insert = query.insertInto("bindings").values({ ...former, retiredAt: now, holder: null, lease: null });
  for (const copy of await run(tx, insert.returning("id"))) await copyMarks(tx, binding.id, copy.id);
}

/** For a binding whose credentials have led elsewhere. Two that swapped would otherwise wait for each other. */
export async function giveUpIdentity(tx: Sql, id: BindingId): Promise<void> {
  const { identity } = await getBinding(tx, id);
  const none = `none, for binding ${id}`;
  if (identity !== null && identity !== none) await takeIdentity(tx, id, none);
}

/** Zero if no other owner has had it. */
async function lastHeldByAnother(tx: Sql, owner: RegistrationKey, identity: string): Promise<number> {
  const holders = await run(tx, query.selectFrom("bindings").selectAll().where("identity", "=", identity));
  const others = holders.filter((each) => each.provider === owner.provider && !sameRegistration(each, owner));
  return Math.max(0, ...others.map(({ retiredAt }) => retiredAt ?? 0));
}

/** Someone who opted out of a line has done so for as long as the same tenant has it. */
async function carryMarks(tx: Sql, { id, tenant }: Binding, identity: string): Promise<void> {
  const former = query
    .selectFrom("bindings")
    .select("id")
    .where("identity", "=", identity)
    .where("tenant", "in", [tenant, formerTenant(tenant)])
    .where("id", "!=", id)
    .orderBy("id", "desc")
    .limit(1);
  for (const each of await run(tx, former)) await copyMarks(tx, each.id, id);
}

async function copyMarks(tx: Sql, from: BindingId, to: BindingId): Promise<void> {
  const columns = ["person", "optedOut", "decision", "erasedAt"] as const;
  const marks = query
    .selectFrom("marks")
    .select((is) => [is.lit(to).as("binding"), ...columns])
    .where("binding", "=", from);
  await run(
    tx,
    query
      .insertInto("marks")
      .columns(["binding", ...columns])
      .expression(marks)
      .onConflict((conflict) => conflict.doNothing()),
  );
}
