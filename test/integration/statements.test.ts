/** The work that one more message costs the store. What a batch shares, such as its commit, is not counted. */
import { expect, it } from "vitest";
import { numbered, quietWorld } from "../support/world.js";

const CHATS = numbered(40).map((name) => `${name}@example.com`);

/** Counts each statement that SQLite is given from now on. */
function countStatements({ runtime: { store } }) {
  const counts = new Map();
  const { use } = store.database;
  store.database.use = (text, ...rest) => {
    counts.set(text, (counts.get(text) ?? 0) + 1);
    return use.call(store.database, text, ...rest);
  };
  const isPerBatch = (text) => /^(begin|commit|select "lease")/.test(text);
  return () =>
    [...counts]
      .filter(([text]) => !isPerBatch(text))
      .flatMap(([text, count]) => Array(Math.floor(count / CHATS.length)).fill(text));
}

async function withChats() {
  const slow = { recoveryMs: 600_000, receiptsMs: 600_000, housekeepingMs: 600_000 };
  const world = await quietWorld({ account: { allowFrom: "*" }, timings: slow });
  for (const from of CHATS) await world.text(from, "first");
  return world;
}

it("is at most 9 statements for a text", async () => {
  const world = await withChats();
  const statements = countStatements(world);
  for (const from of CHATS) world.phone.text({ from, text: "second" });
  await expect.poll(world.heard).toHaveLength(2 * CHATS.length);
  await world.stop();
  expect(statements().length, statements().join("\n")).toBeLessThanOrEqual(9);
});

it("is at most 8 statements for a reply", async () => {
  const world = await withChats();
  const statements = countStatements(world);
  await Promise.all(CHATS.map((to) => world.deliver(`iMessage;-;${to}`, "answer")));
  await expect.poll(world.said).toHaveLength(CHATS.length);
  await world.stop();
  expect(statements().length, statements().join("\n")).toBeLessThanOrEqual(8);
});
