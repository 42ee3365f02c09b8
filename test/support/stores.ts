import { inject } from "vitest";
import { createDatabase } from "../../mocks/postgres.js";

/** An empty database on the server that all tests share. */
export function newDatabase() {
  return createDatabase(inject("postgres"));
}

/** Each gives the part of a config that chooses it. */
export const STORES = [
  ["SQLite", async () => ({ secretKey: "the-key" })],
  ...(inject("postgres")
    ? [["PostgreSQL", async () => ({ secretKey: "the-key", database: await newDatabase() })]]
    : []),
];
