import { type Insertable, sql as raw, type Selectable } from "kysely";
import { limits } from "../support/limits.js";
import { redact } from "../support/redact.js";
import { shorten } from "../support/text.js";
import type { StoredConversation } from "./conversations.js";
import type { Tx } from "./events.js";
import type { BindingId, ChatId, ConversationId, MessageId, Subject } from "./ids.js";
import { StaleError } from "./journal.js";
import { announce } from "./message-events.js";
import { columnsOf, first, preparedOne, query, run, type Sql } from "./sql.js";
import type { Direction, HoldReason, MessageState, MessagesTable, Origin } from "./tables/messages.js";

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

/** A row in one of these has been sent. Moving among them does not make it finish again. */
const SENT: MessageState[] = ["sent", "delivered", "read"];

export function inboxScope(binding: BindingId): string {
  return `in:${binding}`;
}

/** A call for it is under way, or may have arrived. Only its lane can find out what became of it. */
export function isUnderWay({ phase }: Pick<Row, "phase">): boolean {
  return phase === "in_flight" || phase === "in_doubt";
}

export function decode<Body, Progress>(row: Row): Stored<Body, Progress> {
  const progress = row.progress === null ? null : JSON.parse(row.progress);
  return { ...row, body: JSON.parse(row.body), progress, journey: JSON.parse(row.journey) };
}

/** As a literal, since a partial index is used only when the planner can see the value. */
export function inState(state: MessageState) {
  return raw<boolean>`"messages"."state" = ${raw.lit(state)}`;
}

export interface NewMessage<Body> {
  scope: string;
  key: string;
  direction: Direction;
  binding: BindingId | null;
  chat: ChatId;
  kind: string;
  origin: Origin;
  subject: Subject;
  sender?: string;
  fingerprint?: string;
  state: MessageState;
  body: Body;
  hold?: HoldReason;
  dueAt?: number;
  reason?: string;
  detail?: string;
  freshAt?: number;
  position?: number;
  phase?: string;
  /** Someone is waiting for it, so its chat goes before others. */
  isAwaited?: boolean;
}

const INSERTED = [
  "hold",
  "phase",
  "scope",
  "key",
  "direction",
  "binding",
  "chat",
  "kind",
  "origin",
  "subject",
  "sender",
  "fingerprint",
  "state",
  "reason",
  "detail",
  "position",
  "dueAt",
  "createdAt",
  "freshAt",
  "finishedAt",
  "body",
  "journey",
] as const;

const insertRow = preparedOne((row: Insertable<MessagesTable>) =>
  query
    .insertInto("messages")
    .values(columnsOf(row, INSERTED))
    .onConflict((conflict) => conflict.columns(["key", "scope"]).doNothing())
    .returning("id"),
);

/** Gives the new row's id, or undefined if the key was taken. */
export async function insertMessage<Body>(tx: Tx, message: NewMessage<Body>): Promise<MessageId | undefined> {
  const now = Date.now();
  const {
    scope,
    key,
    direction,
    binding,
    chat,
    kind,
    origin,
    subject,
    sender,
    fingerprint,
    state,
    reason,
    hold,
    phase,
    dueAt,
  } = message;
  const inserted = await insertRow(tx, {
    scope,
    key,
    direction,
    binding,
    chat,
    kind,
    origin,
    subject,
    sender,
    fingerprint,
    state,
    reason,
    hold,
    phase,
    dueAt,
    detail: safeDetail(message.detail),
    position: message.position ?? UNPLACED,
    createdAt: now,
    freshAt: Math.round(message.freshAt ?? now),
    finishedAt: state === "queued" ? null : now,
    body: JSON.stringify(message.body),
    journey: JSON.stringify([{ at: now, outcome: reason ?? "stored" }]),
  });
  if (inserted) announce(tx, { id: inserted.id, ...message });
  return inserted?.id;
}

export interface Patch<Body, Progress> {
  state?: MessageState;
  /** Why it is in this state. It replaces the old reason and detail, and is added to the journey. */
  reason?: string;
  detail?: string;
  body?: Body;
  progress?: Progress | null;
  chat?: ChatId;
  position?: number;
  parent?: MessageId | null;
  freshAt?: number;
  /** Any change of reason ends a wait, unless these give a new one. */
  hold?: HoldReason | null;
  dueAt?: number | null;
  crashes?: number;
  wiped?: number;
  journey?: Step[];
}

const CHANGEABLE = [
  "hold",
  "state",
  "phase",
  "dueAt",
  "crashes",
  "wiped",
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
/** The conversation as it was when the policy decided on the message. */
export type DecidedOn = Pick<StoredConversation, "id" | "version">;
type Update = (sql: Sql, row: Partial<Row> & { conversation?: ConversationId; version?: number }) => Promise<unknown>;

const updates = new Map<string, Update>();

/** One statement for each set of columns: a column that is written unchanged still costs its index an update. */
function updateOf(columns: string[], checksVersion: boolean): Update {
  const shape = `${columns}/${checksVersion}`;
  let update = updates.get(shape);
  if (!update) {
    update = preparedOne((row: Parameters<Update>[1]) =>
      query
        .updateTable("messages")
        .set(Object.fromEntries(columns.map((column) => [column, row[column as keyof Row]])))
        .set("revision", raw`"revision" + 1`)
        .where("id", "=", row.id as number)
        .where("revision", "=", row.revision as number)
        .$if(checksVersion, (unchanged) =>
          unchanged.where(
            raw<boolean>`(select version from conversations where id = ${row.conversation}) = ${row.version}`,
          ),
        )
        .returning("id"),
    );
    updates.set(shape, update);
  }
  return update;
}

/** Gives the message as it now is. Throws StaleError if it, or `decidedOn`, has changed since it was read. */
export async function updateMessage<Body, Progress>(
  tx: Tx,
  message: Stored<Body, Progress>,
  patch: NoInfer<Patch<Body, Progress>>,
  decidedOn?: DecidedOn,
): Promise<Stored<Body, Progress>> {
  const now = Date.now();
  const next: Stored<Body, Progress> = Object.assign({ ...message }, patch, { reason: patch.reason ?? message.reason });
  const stays = next.state === message.state || (SENT.includes(next.state) && SENT.includes(message.state));
  next.finishedAt = next.state === "queued" ? null : stays ? message.finishedAt : now;
  if (patch.progress !== undefined)
    next.phase = (next.progress as { phase?: { name: string } } | null)?.phase?.name ?? null;
  if (patch.reason) {
    next.hold = patch.hold ?? null;
    next.dueAt = patch.dueAt ?? null;
    const detail = safeDetail(patch.detail);
    next.detail = detail ?? null;
    next.journey = extend(next.journey, { at: now, outcome: patch.reason, detail });
  }
  const row: Record<string, unknown> = {};
  for (const column of CHANGEABLE) {
    const value = next[column];
    if (value !== message[column]) row[column] = typeof value === "object" && value ? JSON.stringify(value) : value;
  }
  const updated = await updateOf(Object.keys(row), Boolean(decidedOn))(
    tx,
    Object.assign(row, {
      id: message.id,
      revision: message.revision,
      conversation: decidedOn?.id,
      version: decidedOn?.version,
    }),
  );
  if (!updated) throw new StaleError(`message ${message.id} was changed by someone else`);
  next.revision++;
  announce(tx, next, message);
  return next;
}

/** Does not count as an update, so a lane that is working on the message is not disturbed. */
export async function replaceBody(tx: Tx, id: MessageId, body: unknown): Promise<void> {
  await run(
    tx,
    query
      .updateTable("messages")
      .set({ body: JSON.stringify(body) })
      .where("id", "=", id),
  );
}

/** Nor does this. */
export async function setCrashes(tx: Tx, id: MessageId, crashes: number): Promise<void> {
  await run(tx, query.updateTable("messages").set({ crashes }).where("id", "=", id));
}

/** Keeps it from being deleted until this transaction ends. False if it is gone. */
export async function lockMessage(tx: Tx, id: MessageId): Promise<boolean> {
  const select = query.selectFrom("messages").select("id").where("id", "=", id);
  return (await first(tx, tx.dialect === "postgres" ? select.forShare() : select)) !== undefined;
}

export async function deleteMessage(tx: Tx, id: MessageId): Promise<void> {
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

export const MESSAGE_COLUMNS = [...new Set([...INSERTED, ...CHANGEABLE, "id", "revision"] as const)];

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

const selectById = preparedOne(({ id }: { id: MessageId }) =>
  query.selectFrom("messages").selectAll().where("id", "=", id),
);

export async function getMessage<Body, Progress>(sql: Sql, id: MessageId): Promise<Stored<Body, Progress> | undefined> {
  const row = await selectById(sql, { id });
  return row && decode(row);
}

const selectLatestAlike = preparedOne(({ binding, fingerprint }: { binding: BindingId; fingerprint: string }) =>
  query
    .selectFrom("messages")
    .selectAll()
    .where("fingerprint", "=", fingerprint)
    .where("binding", "=", binding)
    .orderBy("id", "desc")
    .limit(1),
);

export async function hasFingerprint(sql: Sql, binding: BindingId, fingerprint: string): Promise<boolean> {
  return (await selectLatestAlike(sql, { binding, fingerprint })) !== undefined;
}

export function withFingerprint(
  sql: Sql,
  { binding, fingerprint, from, to }: { binding: BindingId; fingerprint: string; from: number; to: number },
): Promise<{ id: MessageId }[]> {
  const alike = query
    .selectFrom("messages")
    .select("id")
    .where("fingerprint", "=", fingerprint)
    .where("binding", "=", binding);
  return run(sql, alike.where("freshAt", ">=", from).where("freshAt", "<=", to).orderBy("id"));
}

/** What went to Talon as part of this message. */
export async function mergedInto<Body, Progress>(sql: Sql, parent: MessageId): Promise<Stored<Body, Progress>[]> {
  const rows = await run(sql, query.selectFrom("messages").selectAll().where("parent", "=", parent).orderBy("id"));
  return rows.map((row) => decode(row));
}

export async function latestWithFingerprint<Body>(
  sql: Sql,
  binding: BindingId,
  fingerprint: string,
): Promise<Stored<Body> | undefined> {
  const row = await selectLatestAlike(sql, { binding, fingerprint });
  return row && decode(row);
}
