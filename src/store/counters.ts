import { sql as raw } from "kysely";
import type { Subject } from "./ids.js";
import type { Sql } from "./sql.js";
import { columnsOf, first, preparedOne, query, run } from "./sql.js";
import type { Tables } from "./tables.js";

type Counter = Omit<Tables["counters"], "count">;

/** A person's count is the sum over their addresses. */
export async function countOf(
  sql: Sql,
  { binding, name, day, subjects }: Omit<Counter, "subject"> & { subjects: Subject[] },
): Promise<number> {
  const counters = query
    .selectFrom("counters")
    .where("binding", "=", binding)
    .where("name", "=", name)
    .where("day", "=", day);
  const total = raw<number | null>`sum(count)`.as("total");
  return (await first(sql, counters.select(total).where("subject", "in", subjects)))?.total ?? 0;
}

/** Gives the count as it then is. */
export const addToCounter = preparedOne((counter: Tables["counters"]) =>
  query
    .insertInto("counters")
    .values(columnsOf(counter, ["binding", "name", "subject", "day", "count"]))
    .onConflict((conflict) =>
      conflict
        .columns(["binding", "name", "subject", "day"])
        .doUpdateSet({ count: raw`counters.count + excluded.count` }),
    )
    .returning("count"),
);

/** The counters of these subjects, for this day and later ones. */
export function countersFrom(
  sql: Sql,
  { binding, name, day, subjects }: Partial<Counter> & { day: string; subjects: Subject[] },
): Promise<Tables["counters"][]> {
  let select = query.selectFrom("counters").selectAll().where("subject", "in", subjects).where("day", ">=", day);
  if (binding) select = select.where("binding", "=", binding);
  if (name) select = select.where("name", "=", name);
  return run(sql, select);
}
