import { sql as raw, type Selectable } from "kysely";
import { preparedOne, query, run, type Sql } from "./sql.js";
import type { Decision, SendersTable } from "./tables.js";

export type StoredSender = Selectable<SendersTable>;
type SenderKey = Pick<StoredSender, "binding" | "subject">;

const selectDecision = preparedOne(({ binding, subject }: SenderKey) =>
  query.selectFrom("senders").select("decision").where("binding", "=", binding).where("subject", "=", subject),
);

export async function decisionOn(sql: Sql, binding: number, subject: string): Promise<Decision | undefined> {
  return (await selectDecision(sql, { binding, subject }))?.decision;
}

/** Lists a stranger, and gives how many messages they have now written. */
export async function noteStranger(tx: Sql, key: SenderKey, name: string | undefined): Promise<number> {
  const lastAt = Date.now();
  const [row] = await run(
    tx,
    query
      .insertInto("senders")
      .values({ ...key, name, decision: "waiting", messages: 1, lastAt })
      .onConflict((conflict) =>
        conflict.columns(["binding", "subject"]).doUpdateSet({ lastAt, messages: raw`senders.messages + 1` }),
      )
      .returning("messages"),
  );
  return row?.messages ?? 1;
}

/** Unlists all but the newest strangers, and gives those that went. */
export async function trimStrangers(tx: Sql, binding: number, keep: number): Promise<string[]> {
  const newest = query
    .selectFrom("senders")
    .select("subject")
    .where("binding", "=", binding)
    .where("decision", "=", "waiting")
    .orderBy("lastAt", "desc")
    .limit(keep);
  const removed = await run(
    tx,
    query
      .deleteFrom("senders")
      .where("binding", "=", binding)
      .where("decision", "=", "waiting")
      .where("subject", "not in", newest)
      .returning("subject"),
  );
  return removed.map((row) => row.subject);
}

export async function unlistStranger(tx: Sql, { binding, subject }: SenderKey): Promise<void> {
  const waiting = query.deleteFrom("senders").where("decision", "=", "waiting");
  await run(tx, waiting.where("binding", "=", binding).where("subject", "=", subject));
}

export async function saveDecision(tx: Sql, key: SenderKey, decision: Decision): Promise<void> {
  await run(
    tx,
    query
      .insertInto("senders")
      .values({ ...key, decision, messages: 0, lastAt: Date.now() })
      .onConflict((conflict) => conflict.columns(["binding", "subject"]).doUpdateSet({ decision })),
  );
}

export function listSenders(sql: Sql, bindings: number[]): Promise<StoredSender[]> {
  return run(
    sql,
    query
      .selectFrom("senders")
      .selectAll()
      .where("binding", "in", [0, ...bindings])
      .orderBy("lastAt", "desc"),
  );
}
