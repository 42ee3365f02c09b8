import { sql as raw, type Selectable } from "kysely";
import { shortHash } from "../support/crypto.js";
import { decisionOn } from "./contact-flags.js";
import type { Tx } from "./events.js";
import type { BindingId, Subject } from "./ids.js";
import { columnsOf, preparedOne, query, run, type Sql } from "./sql.js";
import type { SenderDecision, SendersTable } from "./tables/conversations.js";

export type StoredSender = Selectable<SendersTable>;
export type SenderName = Pick<StoredSender, "subject" | "key">;
type Named = SenderName & { binding: BindingId };

const countMessage = preparedOne((stranger: Named & { name?: string; lastAt: number }) =>
  query
    .insertInto("senders")
    .values({
      ...columnsOf(stranger, ["binding", "subject", "key", "name", "lastAt"]),
      decision: "waiting",
      messages: 1,
    })
    .onConflict((conflict) =>
      conflict
        .columns(["binding", "key"])
        .doUpdateSet({ lastAt: stranger.lastAt, messages: raw`senders.messages + 1` }),
    )
    .returning("messages"),
);

/** Lists a stranger, and gives how many messages they have now written. */
export async function noteStranger(tx: Tx, stranger: Named & { name?: string }): Promise<number> {
  return (await countMessage(tx, { ...stranger, lastAt: Date.now() }))?.messages ?? 1;
}

const waiting = (binding: BindingId) =>
  query.deleteFrom("senders").where("binding", "=", binding).where("decision", "=", "waiting");

/** Unlists all but the newest strangers, and gives those that went. */
export async function trimStrangers(tx: Tx, binding: BindingId, keep: number): Promise<Subject[]> {
  const newest = query
    .selectFrom("senders")
    .select("key")
    .where("binding", "=", binding)
    .where("decision", "=", "waiting")
    .orderBy("lastAt", "desc")
    .limit(keep);
  return (await run(tx, waiting(binding).where("key", "not in", newest).returning("key"))).map(({ key }) => key);
}

export async function unlistStranger(tx: Tx, binding: BindingId, key: Subject): Promise<void> {
  await run(tx, waiting(binding).where("key", "=", key));
}

export async function saveDecision(tx: Tx, sender: Named, decision: SenderDecision): Promise<void> {
  const insert = query.insertInto("senders").values({ ...sender, decision, messages: 0, lastAt: Date.now() });
  await run(
    tx,
    insert.onConflict((conflict) => conflict.columns(["binding", "key"]).doUpdateSet({ decision })),
  );
}

/** False if there was none. */
export async function deleteDecision(tx: Tx, binding: BindingId, key: Subject): Promise<boolean> {
  const decision = await decisionOn(tx, binding, key);
  if (!decision || decision === "waiting") return false;
  await run(tx, query.deleteFrom("senders").where("binding", "=", binding).where("key", "=", key));
  await run(
    tx,
    query
      .updateTable("contactFlags")
      .set({ decision: null })
      .where("binding", "=", binding)
      .where("person", "=", shortHash(key)),
  );
  return true;
}

/** Only groups have names here. */
export function namedSenders(sql: Sql, binding: BindingId): Promise<StoredSender[]> {
  return run(sql, query.selectFrom("senders").selectAll().where("binding", "=", binding).where("name", "is not", null));
}

export type SenderPlace = [lastAt: number, binding: BindingId, key: string];

/** Newest first. */
export function listSenders(
  sql: Sql,
  bindings: BindingId[],
  { after, decision, limit }: { after?: SenderPlace; decision?: string; limit: number },
): Promise<StoredSender[]> {
  let select = query
    .selectFrom("senders")
    .selectAll()
    .where("binding", "in", [0, ...bindings]);
  if (decision) select = select.where("decision", "=", decision as SenderDecision);
  if (after) select = select.where(raw<boolean>`("lastAt", binding, key) < (${raw.join(after)})`);
  return run(sql, select.orderBy("lastAt", "desc").orderBy("binding", "desc").orderBy("key", "desc").limit(limit));
}
