import { sql as raw, type Selectable } from "kysely";
import type { BindingId, ChatId } from "./ids.js";
import { prepared, query, run, type Sql } from "./sql.js";
import type { SessionsTable, Tables } from "./tables.js";

export type StoredSession = Selectable<SessionsTable>;

/**
 * Records that an event went to a Session. The first event and the checkpoint are kept, and so is a look that is due
 * sooner: otherwise a chat that keeps talking would put it off for good.
 */
export const noteSession = prepared((session: Omit<StoredSession, "firstEvent" | "checkpoint">) => {
  const { binding, id, chat, namespace, agent, continuity, replyMode, lastEvent, writtenAt, checkAt } = session;
  const latest = { continuity, replyMode, lastEvent, writtenAt };
  const soonest = raw<number>`case when sessions."checkAt" < excluded."checkAt"
    then sessions."checkAt" else excluded."checkAt" end`;
  return query
    .insertInto("sessions")
    .values({ binding, id, chat, namespace, agent, firstEvent: lastEvent, checkAt, ...latest })
    .onConflict((conflict) => conflict.columns(["binding", "chat", "id"]).doUpdateSet({ ...latest, checkAt: soonest }));
});

const ofBinding = (binding: BindingId) => query.selectFrom("sessions").selectAll().where("binding", "=", binding);

/** The named Session of a chat, and its others that still owe an answer. */
export const sessionsToCheck = prepared(({ binding, chat, id }: { binding: BindingId; chat: ChatId; id: string }) =>
  ofBinding(binding)
    .where("chat", "=", chat)
    .where((is) => is.or([is("id", "=", id), is("checkAt", "is not", null)]))
    .orderBy("writtenAt"),
);

export function latestSessions(sql: Sql, binding: BindingId, chat: ChatId): Promise<StoredSession[]> {
  return run(sql, ofBinding(binding).where("chat", "=", chat).orderBy("writtenAt", "desc").limit(2));
}

export async function latestSession(sql: Sql, binding: BindingId, chat: ChatId): Promise<StoredSession | undefined> {
  return (await latestSessions(sql, binding, chat))[0];
}

export function sessionsIn(sql: Sql, binding: BindingId, chats: ChatId[]): Promise<StoredSession[]> {
  return run(sql, ofBinding(binding).where("chat", "in", chats).orderBy("writtenAt", "desc"));
}

export async function forgetSessions(tx: Sql, binding: BindingId, chats: ChatId[]): Promise<void> {
  for (const table of ["sessions", "callers"] as const)
    await run(tx, query.deleteFrom(table).where("binding", "=", binding).where("chat", "in", chats));
}

export function awaitedSessions(sql: Sql, binding: BindingId, limit: number): Promise<StoredSession[]> {
  return run(sql, ofBinding(binding).where("checkAt", "is not", null).orderBy("checkAt").limit(limit));
}

export function knownAgents(sql: Sql, binding: BindingId): Promise<{ namespace: string; agent: string }[]> {
  return run(
    sql,
    query.selectFrom("sessions").select(["namespace", "agent"]).distinct().where("binding", "=", binding),
  );
}

export async function recheckSessions(tx: Sql, binding: BindingId, writtenSince: number): Promise<void> {
  await run(
    tx,
    query
      .updateTable("sessions")
      .set({ checkAt: Date.now() })
      .where("binding", "=", binding)
      .where("writtenAt", ">=", writtenSince),
  );
}

type SessionKey = Pick<StoredSession, "binding" | "chat" | "id">;

const updateSession = ({ binding, chat, id }: SessionKey) =>
  query.updateTable("sessions").where("binding", "=", binding).where("chat", "=", chat).where("id", "=", id);

export const saveCheckpoint = prepared((session: SessionKey & { checkpoint: string }) =>
  updateSession(session).set({ checkpoint: session.checkpoint }),
);

/** If another event has gone to the Session since it was read, that one is still awaited, until `otherwiseAt`. */
export const scheduleSessionCheck = prepared(
  (session: SessionKey & Pick<StoredSession, "lastEvent" | "checkAt"> & { otherwiseAt: number }) =>
    updateSession(session).set({
      checkAt: raw`case when "lastEvent" = ${session.lastEvent}
        then cast(${session.checkAt} as bigint) else cast(${session.otherwiseAt} as bigint) end`,
    }),
);

export const noteCaller = prepared(({ session, binding, chat, at }: Tables["callers"]) =>
  query
    .insertInto("callers")
    .values({ session, binding, chat, at })
    .onConflict((conflict) => conflict.columns(["session", "binding", "chat"]).doUpdateSet({ at })),
);

/** The chats that a Session serves. There are several only if a Connector pins it. */
export function chatsOfSession(
  sql: Sql,
  session: string,
  bindings: BindingId[],
): Promise<{ binding: BindingId; chat: ChatId }[]> {
  const among = [0, ...bindings];
  const announced = query
    .selectFrom("callers")
    .select(["binding", "chat"])
    .where("session", "=", session)
    .where("binding", "in", among);
  return run(
    sql,
    query
      .selectFrom("sessions")
      .select(["binding", "chat"])
      .where("id", "=", session)
      .where("binding", "in", among)
      .union(announced),
  );
}
