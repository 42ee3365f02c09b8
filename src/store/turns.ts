import { sql as raw, type Selectable, type Updateable } from "kysely";
import type { Tx } from "./events.js";
import type { BindingId, ConversationId, TurnId } from "./ids.js";
import type { Sql } from "./sql.js";
import { columnsOf, compilable, first, prepared, preparedOne, query, run } from "./sql.js";
import type { TurnState, TurnsTable } from "./tables/turns.js";
import type { Tables } from "./tables.js";

export type StoredTurn = Selectable<TurnsTable>;
export type SessionTurn = StoredTurn & { session: string };

const INSERTED = [
  "binding",
  "conversation",
  "chat",
  "message",
  "origin",
  "sender",
  "event",
  "state",
  "connector",
  "consumer",
  "target",
  "run",
  "namespace",
  "agent",
  "session",
  "continuity",
  "replyMode",
  "startedAt",
  "checkAt",
] as const;

const insertRow = prepared((turn: Pick<StoredTurn, (typeof INSERTED)[number]>) =>
  query.insertInto("turns").values({
    ...columnsOf(turn, INSERTED),
    // It goes on in the transcript from where the Session's last turn has got to.
    checkpoint: query
      .selectFrom("turns")
      .select("checkpoint")
      .where("session", "=", turn.session)
      .where("conversation", "=", turn.conversation)
      .orderBy("id", "desc")
      .limit(1),
  }),
);

export async function insertTurn(tx: Tx, turn: Parameters<typeof insertRow>[1]): Promise<void> {
  await insertRow(tx, turn);
  tx.emit({ type: "turn.started", binding: turn.binding });
}

const WATCHED = ["state", "checkpoint", "checkAt", "run", "tokens", "failure", "progressAt", "startedAt"] as const;

const updateRow = preparedOne((turn: StoredTurn & { stateWas: TurnState; tokensWere: number; startedWas: number }) =>
  query
    .updateTable("turns")
    .set(columnsOf(turn, WATCHED))
    .where("id", "=", turn.id)
    .where("state", "=", turn.stateWas)
    .where("tokens", "=", turn.tokensWere)
    .where("startedAt", "=", turn.startedWas)
    .returning("id"),
);

/**
 * Writes nothing and returns false if the turn has changed since it was read, so that the effects of a change happen
 * only once.
 */
export async function updateTurn(
  tx: Tx,
  turn: StoredTurn,
  change: Partial<Pick<StoredTurn, (typeof WATCHED)[number]>>,
): Promise<boolean> {
  const was = { stateWas: turn.state, tokensWere: turn.tokens, startedWas: turn.startedAt };
  return (await updateRow(tx, { ...turn, ...change, ...was })) !== undefined;
}

export function isOpen({ state }: Pick<StoredTurn, "state">): boolean {
  return state === "running" || state === "waiting";
}

/** A Connector can pin one Session for all of its chats. We must never stop or delete such a Session. */
export function isPinned({ continuity }: Pick<StoredTurn, "continuity">): boolean {
  return continuity.toLowerCase() === "pinned";
}

/** Whether the conversation has moved to a fresh Session since this turn began. */
export function isInFormerSession({ startedAt }: StoredTurn, { restartedAt }: { restartedAt: number | null }): boolean {
  return startedAt < (restartedAt ?? 0);
}

const turns = () => query.selectFrom("turns").selectAll();
const latestIn = (conversation: ConversationId) =>
  turns().where("conversation", "=", conversation).orderBy("id", "desc");

export function getTurn(sql: Sql, id: TurnId): Promise<StoredTurn | undefined> {
  return first(sql, turns().where("id", "=", id));
}

export function turnOfEvent(sql: Sql, conversation: ConversationId, event: string): Promise<StoredTurn | undefined> {
  return first(sql, latestIn(conversation).where("event", "=", event).limit(1));
}

export function openTurns(sql: Sql, conversation: ConversationId): Promise<StoredTurn[]> {
  return run(sql, latestIn(conversation).where("state", "in", ["running", "waiting"]));
}

export async function clearAwaitsAnswer(tx: Tx, conversation: ConversationId): Promise<void> {
  const waiting = raw<boolean>`not exists (select 1 from turns where conversation = ${conversation} and state = 'waiting')`;
  await run(
    tx,
    query.updateTable("conversations").set({ awaitsAnswer: 0 }).where("id", "=", conversation).where(waiting),
  );
}

/** An account's turns that were answered or have failed, latest first. */
export function endedTurns(
  sql: Sql,
  binding: BindingId,
  { since, limit }: { since: number; limit: number },
): Promise<StoredTurn[]> {
  const recent = turns().where("binding", "=", binding).where("startedAt", ">=", since);
  return run(sql, recent.where("state", "in", ["done", "failed"]).orderBy("startedAt", "desc").limit(limit));
}

export function latestTurns(sql: Sql, conversation: ConversationId, limit: number): Promise<StoredTurn[]> {
  return run(sql, latestIn(conversation).limit(limit));
}

/** The latest turn that went to a Session, which names that Session. */
export function latestSessionTurn(sql: Sql, conversation: ConversationId): Promise<SessionTurn | undefined> {
  return first(
    sql,
    latestIn(conversation).where("session", "is not", null).limit(1).$narrowType<{ session: string }>(),
  );
}

export async function firstEventOf(sql: Sql, session: string): Promise<string | undefined> {
  return (await first(sql, turns().where("session", "=", session).orderBy("id").limit(1)))?.event;
}

/** A conversation's turns that are being watched, and the latest of one Session, oldest first. */
export const turnsToCheck = prepared(
  (key: { binding: BindingId; conversation: ConversationId; session: string | null }) =>
    compilable(raw<StoredTurn>`select * from turns where binding = ${key.binding} and "checkAt" is not null and conversation = ${key.conversation}
    union select * from turns where id = (select max(id) from turns where session = ${key.session} and conversation = ${key.conversation})
    order by id`),
);

export function watchedTurns(sql: Sql, binding: BindingId, limit: number): Promise<StoredTurn[]> {
  return run(
    sql,
    turns().where("binding", "=", binding).where("checkAt", "is not", null).orderBy("checkAt").limit(limit),
  );
}

/** Schedules one more check of each Session that has had a turn since this time. */
export async function recheckSessions(tx: Tx, binding: BindingId, since: number): Promise<void> {
  const latest = query
    .selectFrom("turns")
    .select(raw<number>`max(id)`.as("id"))
    .where("binding", "=", binding)
    .where("startedAt", ">=", since)
    .where("session", "is not", null)
    .groupBy(["session", "conversation"]);
  await run(tx, query.updateTable("turns").set({ checkAt: Date.now() }).where("id", "in", latest));
}

export async function cancelTurns(
  tx: Tx,
  conversation: ConversationId,
  more: Updateable<TurnsTable> = {},
): Promise<void> {
  const state = raw<TurnState>`case when state in ('running', 'waiting') then 'cancelled' else state end`;
  await run(
    tx,
    query
      .updateTable("turns")
      .set({ state, checkAt: null, ...more })
      .where("conversation", "=", conversation),
  );
}

/** Call when a conversation's Sessions are deleted. */
export async function forgetSessions(tx: Tx, conversation: ConversationId): Promise<void> {
  await cancelTurns(tx, conversation, { session: null });
  await run(tx, query.deleteFrom("callers").where("conversation", "=", conversation));
}

export const CONSUMER_COLUMNS = [
  "consumer",
  "namespace",
  "agent",
  "target",
  "continuity",
  "replyMode",
  "session",
] as const;

export type RecentConsumer = Pick<StoredTurn, (typeof CONSUMER_COLUMNS)[number]>;

/** What has taken the turns of these conversations, and the latest turns of any other. */
export async function recentConsumers(
  sql: Sql,
  binding: BindingId,
  conversations: ConversationId[],
): Promise<RecentConsumer[]> {
  const used = query
    .selectFrom("turns")
    .select(CONSUMER_COLUMNS)
    .where("binding", "=", binding)
    .where("namespace", "!=", "");
  return [
    ...(await run(sql, used.distinct().where("conversation", "in", [0, ...conversations]))),
    ...(await run(sql, used.orderBy("startedAt", "desc").limit(200))),
  ];
}

export const noteCaller = prepared(({ session, binding, conversation, at }: Tables["callers"]) =>
  query
    .insertInto("callers")
    .values({ session, binding, conversation, at })
    .onConflict((conflict) => conflict.columns(["session", "conversation"]).doUpdateSet({ at })),
);

/** The conversations that a Session serves. There are several only if a Connector pins it. */
export function conversationsOfSession(
  sql: Sql,
  session: string,
  bindings: BindingId[],
): Promise<{ binding: BindingId; conversation: ConversationId }[]> {
  const from = (table: "turns" | "callers") =>
    query
      .selectFrom(table)
      .select(["binding", "conversation"])
      .where("session", "=", session)
      .where("binding", "in", [0, ...bindings]);
  return run(sql, from("turns").union(from("callers")));
}
