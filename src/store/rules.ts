/** What has been decided about a chat, and about the person or group that it is with. */

import { sql as raw } from "kysely";
import { withoutService } from "../provider/imessage.js";
import { shortHash } from "../support/crypto.js";
import type { BindingId, ChatId, Subject } from "./ids.js";
import { first, preparedOne, query, run, type Sql } from "./sql.js";
import type { Decision, MarksTable, ModesTable } from "./tables.js";

export type StoredMode = Omit<ModesTable, "binding" | "chat">;
type Mark = Omit<MarksTable, "binding" | "person">;
export type Rules = StoredMode & Mark;

export async function saveMode(tx: Sql, binding: BindingId, chat: ChatId, change: Partial<StoredMode>): Promise<void> {
  const insert = query.insertInto("modes").values({ binding, chat: withoutService(chat), ...change });
  await run(
    tx,
    insert.onConflict((conflict) => conflict.columns(["binding", "chat"]).doUpdateSet(change)),
  );
}

/** For a chat that carries on from another. One that has a mode of its own keeps it. */
export async function copyMode(tx: Sql, binding: BindingId, from: ChatId, to: ChatId): Promise<void> {
  const stored = query.selectFrom("modes").selectAll().where("binding", "=", binding);
  const mode = await first(tx, stored.where("chat", "=", withoutService(from)));
  if (!mode) return;
  const insert = query.insertInto("modes").values({ ...mode, chat: withoutService(to) });
  await run(
    tx,
    insert.onConflict((conflict) => conflict.doNothing()),
  );
}

export async function saveMark(tx: Sql, binding: BindingId, subject: Subject, change: Partial<Mark>): Promise<void> {
  const insert = query.insertInto("marks").values({ binding, person: shortHash(subject), ...change });
  await run(
    tx,
    insert.onConflict((conflict) => conflict.columns(["binding", "person"]).doUpdateSet(change)),
  );
}

const selectRules = preparedOne(
  ({ binding, chat, subject, person }: { binding: BindingId; chat: string; subject: Subject; person: string }) => {
    const sender = query.selectFrom("senders").where("binding", "=", binding).where("key", "=", subject);
    return query
      .selectFrom(query.selectNoFrom(sender.select("decision").as("decision")).as("sender"))
      .leftJoin("modes", (join) => join.on("modes.binding", "=", binding).on("chat", "=", chat))
      .leftJoin("marks", (join) => join.on("marks.binding", "=", binding).on("person", "=", person))
      .select([
        "mode",
        "paused",
        "takeover",
        "takeoverUntil",
        "partingUntil",
        "stoppingUntil",
        "forgottenAt",
        "forgotten",
      ])
      .select(["optedOut", "erasedAt", raw<Decision | null>`coalesce(sender.decision, marks.decision)`.as("decision")]);
  },
);

/** In one read, since the gate asks before every bubble. */
export function rulesFor(
  sql: Sql,
  { binding, chat = "", subject }: { binding: BindingId; chat?: ChatId; subject: Subject },
): Promise<Rules> {
  return selectRules(sql, {
    binding,
    chat: withoutService(chat),
    subject,
    person: shortHash(subject),
  }) as Promise<Rules>;
}

export async function decisionOn(sql: Sql, binding: BindingId, subject: Subject): Promise<Decision | null> {
  return (await rulesFor(sql, { binding, subject })).decision;
}
