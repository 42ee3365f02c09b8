/** Reads and sweeps of the messages that wait. */
import { sql as raw } from "kysely";
import type { Cause } from "../support/errors.js";
import type { BindingId, ChatId, Subject } from "./ids.js";
import { decode, inState, type Stored, updateMessage } from "./messages.js";
import { prepared, preparedOne, query, run, type Sql } from "./sql.js";
import type { Direction } from "./tables.js";

type Waiting = "held" | "context" | "queued";

/** A draft is queued, with this reason. It waits for a person, so it is no backlog and does not expire. */
export const DRAFT = "review";
export const NO_DRAFT = raw<boolean>`coalesce(reason, '') != ${raw.lit(DRAFT)}`;

export interface Queue {
  binding: BindingId;
  direction: Direction;
  chat: ChatId;
}

const inQueue = (state: Waiting, { binding, direction, chat }: Queue) =>
  query
    .selectFrom("messages")
    .selectAll()
    .where(inState(state))
    .where("binding", "=", binding)
    .where("direction", "=", direction)
    .where("chat", "=", chat)
    .orderBy("position")
    .orderBy("id");

const selectQueued = prepared((input: Queue & { limit: number }) => inQueue("queued", input).limit(input.limit));
const selectHead = preparedOne((input: Queue) => inQueue("queued", input).limit(1));
const selectContext = prepared((input: Queue) => inQueue("context", input));
const selectAnyContext = preparedOne((input: Queue) => inQueue("context", input).limit(1));

export async function queuedIn<Body, Progress>(
  sql: Sql,
  queue: Queue,
  limit: number,
): Promise<Stored<Body, Progress>[]> {
  const rows = limit === 1 ? [await selectHead(sql, queue)] : await selectQueued(sql, { ...queue, limit });
  return rows.filter((row) => row !== undefined).map((row) => decode(row));
}

export async function contextIn<Body, Progress>(sql: Sql, queue: Queue): Promise<Stored<Body, Progress>[]> {
  // There is nearly always none, which is cheaper to ask.
  return (await selectAnyContext(sql, queue)) ? (await selectContext(sql, queue)).map((row) => decode(row)) : [];
}

const waitingIn = (binding: BindingId, state: Waiting, direction: Direction) =>
  query.selectFrom("messages").where(inState(state)).where("binding", "=", binding).where("direction", "=", direction);

/** What waits from, or for, any of these people or groups. */
export async function waitingWith<Body, Progress>(
  sql: Sql,
  { binding, state, direction }: { binding: BindingId; state: Waiting; direction: Direction },
  subjects: Subject[],
): Promise<Stored<Body, Progress>[]> {
  if (subjects.length === 0) return [];
  const theirs = waitingIn(binding, state, direction).where((is) =>
    // What a person wrote in a group that is not let in waits for the group.
    state === "held"
      ? is("subject", "in", subjects)
      : is.or([is("subject", "in", subjects), is("sender", "in", subjects)]),
  );
  return (await run(sql, theirs.selectAll().orderBy("id"))).map((row) => decode(row));
}

/** The strangers of whom something is held. */
export async function heldSubjects(
  sql: Sql,
  binding: BindingId,
): Promise<{ subject: Subject; sender: string | null }[]> {
  return run(sql, waitingIn(binding, "held", "in").select(["subject", "sender"]).distinct());
}

/** Keeps only the newest of what is to ride along with a chat's next turn. */
export async function trimContext(tx: Sql, queue: Queue, keep: number): Promise<void> {
  for (const row of (await contextIn(tx, queue)).slice(0, -keep)) await updateMessage(tx, row, { state: "skipped" });
}

/** Every chat of a binding that has something queued. */
export function busyQueues(sql: Sql, binding: BindingId): Promise<{ direction: Direction; chat: string }[]> {
  return run(
    sql,
    query
      .selectFrom("messages")
      .select(["direction", "chat"])
      .distinct()
      .where(inState("queued"))
      .where("binding", "=", binding),
  );
}

/** Makes dead letters of what a binding has queued, or of the part that is older than `freshBefore`. */
export async function abandonQueued(
  tx: Sql,
  { binding, freshBefore, limit }: { binding: BindingId; freshBefore?: number; limit?: number },
  cause: Cause,
): Promise<number> {
  let select = query.selectFrom("messages").selectAll().where(inState("queued")).where("binding", "=", binding);
  // One that is under way is left to its lane, which knows whether it arrived.
  if (freshBefore)
    select = select
      .where(NO_DRAFT)
      .where("freshAt", "<", freshBefore)
      .where(raw`coalesce(phase, '')`, "not in", ["in_flight", "in_doubt"]);
  const rows = await run(tx, limit ? select.limit(limit) : select);
  for (const row of rows) await updateMessage(tx, decode(row), { state: "dead", ...cause });
  return rows.length;
}
