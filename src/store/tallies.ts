import { sql as raw } from "kysely";
import { first, query, run, type Sql } from "./sql.js";
import type { Tables } from "./tables.js";

type Tally = Omit<Tables["tallies"], "turns">;

export async function turnsOn(sql: Sql, { binding, sender, day }: Tally): Promise<number> {
  const tally = query.selectFrom("tallies").select("turns").where("binding", "=", binding).where("sender", "=", sender);
  return (await first(sql, tally.where("day", "=", day)))?.turns ?? 0;
}

export async function countTurn(tx: Sql, tally: Tally): Promise<void> {
  const turns = raw<number>`case when tallies.day = excluded.day then tallies.turns + 1 else 1 end`;
  const insert = query.insertInto("tallies").values({ ...tally, turns: 1 });
  await run(
    tx,
    insert.onConflict((conflict) => conflict.columns(["binding", "sender"]).doUpdateSet({ day: tally.day, turns })),
  );
}
