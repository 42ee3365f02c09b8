import { type Insertable, sql as raw, type Selectable } from "kysely";
import { limits } from "../support/limits.js";
import { redact } from "../support/redact.js";
import { shorten } from "../support/text.js";
import { StaleError } from "./journal.js";
import { prepared, preparedOne, query, run, type Sql } from "./sql.js";
import type { Direction, MessageState, MessagesTable } from "./tables.js";

/** One thing that happened to a message. */
export interface Step {
  at: number;
  outcome: string;
  detail?: string;
}

type Row = Selectable<MessagesTable>;

/** A row of the inbox or the outbox. What `body` and `progress` hold is up to each direction. */
export type Stored<Body = unknown, Progress = unknown> = Omit<Row, "body" | "progress" | "journey"> & {
  body: Body;
  progress: Progress | null;
  journey: Step[];
};

/** The position of a message that nothing has moved ahead: it waits in order of arrival. */
export const UNPLACED = Number.MAX_SAFE_INTEGER;
const LONGEST_DETAIL = 2000;

export function inboxScope(binding: number): string {
  return `in:${binding}`;
}

export function decode<Body, Progress>(row: Row): Stored<Body, Progress> {
  const progress = row.progress === null ? null : JSON.parse(row.progress);
  return { ...row, body: JSON.parse(row.body), progress, journey: JSON.parse(row.journey) };
}

/** As a literal, since a partial index is used only when the planner can see the value. */
export function inState(state: MessageState) {
  return raw<boolean>`"messages"."state" = ${raw.lit(state)}`;
}

export interface Draft<Body> {
  scope: string;
  key: string;
  direction: Direction;
  binding: number | null;
  chat: string;
  state: MessageState;
  body: Body;
  reason?: string;
  detail?: string;
  freshAt?: number;
  position?: number;
}

type NewRow = Required<Omit<Insertable<MessagesTable>, "id" | "revision" | "parent" | "progress">>;

const insertRow = preparedOne((row: NewRow) => {
  const { scope, key, direction, binding, chat, state, reason, detail, position } = row;
  const { createdAt, freshAt, finishedAt, body, journey } = row;
  return query
    .insertInto("messages")
    .values({
      scope,
      key,
      direction,
      binding,
      chat,
      state,
      reason,
      detail,
      position,
      createdAt,
      freshAt,
      finishedAt,
      body,
      journey,
    })
    .onConflict((conflict) => conflict.columns(["key", "scope"]).doNothing())
    .returning("id");
});

/** Gives the new row's id, or undefined if the key was taken. */
export async function insertMessage<Body>(tx: Sql, draft: Draft<Body>): Promise<number | undefined> {
  const now = Date.now();
  const inserted = await insertRow(tx, {
    ...draft,
    reason: draft.reason ?? null,
    detail: safeDetail(draft.detail) ?? null,
    position: draft.position ?? UNPLACED,
    createdAt: now,
    freshAt: Math.round(draft.freshAt ?? now),
    finishedAt: draft.state === "queued" ? null : now,
    body: JSON.stringify(draft.body),
    journey: JSON.stringify([{ at: now, outcome: draft.reason ?? "stored" }]),
  });
  return inserted?.id;
}

export interface Patch<Body, Progress> {
  state?: MessageState;
  /** Why it is in this state. It replaces the old reason and detail, and is added to the journey. */
  reason?: string;
  detail?: string;
  body?: Body;
  progress?: Progress | null;
  chat?: string;
  position?: number;
  parent?: number;
  freshAt?: number;
}

const CHANGEABLE = [
  "state",
  "reason",
  "detail",
  "chat",
  "position",
  "parent",
  "freshAt",
  "finishedAt",
  "body",
  "progress",
  "journey",
] as const;
const updates = new Map<string, (sql: Sql, row: Partial<Row>) => Promise<unknown>>();

/** One statement for each set of columns: a column that is written unchanged still costs its index an update. */
function updateOf(columns: string[]): (sql: Sql, row: Partial<Row>) => Promise<unknown> {
  const shape = columns.join();
  let update = updates.get(shape);
  if (!update) {
    update = preparedOne((row: Partial<Row>) =>
      query
        .updateTable("messages")
        .set(Object.fromEntries(columns.map((column) => [column, row[column as keyof Row]])))
        .set("revision", raw`"revision" + 1`)
        .where("id", "=", row.id as number)
        .where("revision", "=", row.revision as number)
        .returning("id"),
    );
    updates.set(shape, update);
  }
  return update;
}

/** Gives the message as it now is. Throws StaleError if someone else changed it since it was read. */
export async function updateMessage<Body, Progress>(
  tx: Sql,
  message: Stored<Body, Progress>,
  patch: NoInfer<Patch<Body, Progress>>,
): Promise<Stored<Body, Progress>> {
  const now = Date.now();
  const next = { ...message, ...patch };
  next.finishedAt = next.state === "queued" ? null : (message.finishedAt ?? now);
  if (patch.reason) {
    const detail = safeDetail(patch.detail);
    next.detail = detail ?? null;
    next.journey = extend(message.journey, { at: now, outcome: patch.reason, detail });
  }
  const row: Record<string, unknown> = {};
  for (const column of CHANGEABLE) {
    const value = next[column];
    if (value !== message[column]) row[column] = typeof value === "object" && value ? JSON.stringify(value) : value;
  }
  const updated = await updateOf(Object.keys(row))(
    tx,
    Object.assign(row, { id: message.id, revision: message.revision }),
  );
  if (!updated) throw new StaleError(`message ${message.id} was changed by someone else`);
  next.revision++;
  return next;
}

/** Does not count as an update, so a lane that is working on the message is not disturbed. */
export async function replaceBody(tx: Sql, id: number, body: unknown): Promise<void> {
  await run(
    tx,
    query
      .updateTable("messages")
      .set({ body: JSON.stringify(body) })
      .where("id", "=", id),
  );
}

export async function deleteMessage(tx: Sql, id: number): Promise<void> {
  await run(tx, query.deleteFrom("messages").where("id", "=", id));
}

function safeDetail(detail: string | undefined): string | undefined {
  return detail ? shorten(redact(detail), LONGEST_DETAIL) : undefined;
}

/** A long journey keeps how it began and how it is going. */
function extend(journey: Step[], step: Step): Step[] {
  const steps = [...journey, step];
  return steps.length > limits.journeySteps ? steps.toSpliced(limits.journeySteps / 2, 1) : steps;
}

const selectByKey = preparedOne(({ scope, key }: { scope: string; key: string }) =>
  query.selectFrom("messages").selectAll().where("key", "=", key).where("scope", "=", scope),
);

export async function findMessage<Body, Progress>(
  sql: Sql,
  scope: string,
  key: string,
): Promise<Stored<Body, Progress> | undefined> {
  const row = await selectByKey(sql, { scope, key });
  return row && decode(row);
}

const selectById = preparedOne(({ id }: { id: number }) =>
  query.selectFrom("messages").selectAll().where("id", "=", id),
);

export async function getMessage<Body, Progress>(sql: Sql, id: number): Promise<Stored<Body, Progress> | undefined> {
  const row = await selectById(sql, { id });
  return row && decode(row);
}

export interface Queue {
  binding: number;
  direction: Direction;
  chat: string;
}

const inQueue = (state: MessageState, { binding, direction, chat }: Queue) =>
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

/** A binding's incoming messages in one of the states that wait. */
export async function incomingIn<Body, Progress>(
  sql: Sql,
  binding: number,
  state: "held" | "context" | "queued",
): Promise<Stored<Body, Progress>[]> {
  const waiting = query.selectFrom("messages").selectAll().where(inState(state));
  const rows = await run(sql, waiting.where("binding", "=", binding).where("direction", "=", "in"));
  return rows.map((row) => decode(row));
}

/** Every chat of a binding that has something queued. */
export function busyQueues(sql: Sql, binding: number): Promise<{ direction: Direction; chat: string }[]> {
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
  { binding, freshBefore, limit }: { binding: number; freshBefore?: number; limit?: number },
  cause: { reason: string; detail: string },
): Promise<number> {
  let select = query.selectFrom("messages").selectAll().where(inState("queued")).where("binding", "=", binding);
  // One that is under way is left to its lane, which knows whether it arrived.
  if (freshBefore)
    select = select
      .where("freshAt", "<", freshBefore)
      .where(raw`coalesce(reason, '')`, "not in", ["in_flight", "in_doubt"]);
  const rows = await run(tx, limit ? select.limit(limit) : select);
  for (const row of rows) await updateMessage(tx, decode(row), { state: "dead", ...cause });
  return rows.length;
}
