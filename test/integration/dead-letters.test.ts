/** What a retry does to a dead letter that has waited for a long time. */
import { expect, it } from "vitest";
import { prune } from "../../src/store/prune.js";
import { DAY } from "../../src/support/time.js";
import { ADA, linesOf, quietWorld } from "../support/world.js";

it("keeps every text of a dead turn past the retention, for when the turn is made again", async () => {
  const world = await quietWorld({ account: { briefing: true, mergeWindowMs: 1000 }, timings: { routeGraceMs: 0 } });
  const { admin, fate, heard, phone, talon } = world;
  talon.routed = false;
  const [first] = ["one", "two"].map((text) => phone.text({ from: ADA, text }));
  await expect.poll(() => fate(first.guid)).toBe("dead: unmatched");
  await prune(world.runtime.store.journal, 7 * DAY, Date.now() + 8 * DAY);

  talon.routed = true;
  await world.register();
  await admin.retryMessages({ all: true });
  await expect.poll(heard).toHaveLength(1);
  expect(linesOf(heard()[0]).slice(-2)).toEqual(["one", "two"]);
});
