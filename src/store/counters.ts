import { sql as raw } from "kysely";
import type { Subject } from "./ids.js";
import type { Sql } from "./sql.js";
import { columnsOf, preparedOne, query, run } from "./sql.js";
import type { Tables } from "./tables.js";

type Counter = Omit<Tables["counters"], "count">;

const selectCount = preparedOne(({ binding, name, subject, day }: Counter) =>
  query
    .selectFrom("counters")
    .select("count")
    .where("binding", "=", binding)
    .where("name", "=", name)
    .where("subject", "=", subject)
    .where("day", "=", day),
);

/** A person's count is the sum over their addresses. */
export async function countOf(
  sql: Sql,
  { binding, name, day, subjects }: Omit<Counter, "subject"> & { subjects: Subject[] },
): Promise<number> {
  let total = 0;
  for (const subject of subjects) total += (await selectCount(sql, { binding, name, subject, day }))?.count ?? 0;
  return total;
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
