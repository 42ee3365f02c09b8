/** Data that an earlier release wrote. A fixture is never changed: a new format adds one. */
import { cpSync, existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { ROOT } from "../../mocks/programs.js";
import { builtInPlugins } from "../../plugins/index.js";
import { Directory } from "../../src/accounts/directory.js";
import { parseConfig } from "../../src/config/load.js";
import { JOURNAL_FORMAT } from "../../src/store/migrations.js";
import { REGISTRY_FORMAT } from "../../src/store/registry.js";
import { openStore } from "../../src/store/store.js";
import { Sealer } from "../../src/support/crypto.js";
import { dump } from "../support/store.js";
import { ADA, quietWorld } from "../support/world.js";

const fixture = (format) => join(ROOT, `test/fixtures/format-${format}`);

it("has a fixture of the current formats", () => {
  expect([JOURNAL_FORMAT, REGISTRY_FORMAT].map((format) => existsSync(fixture(format)))).toEqual([true, true]);
});

it("opens format 1 whole, and finishes the work in it", async () => {
  const world = await quietWorld({ start: false, config: { secretKey: "fixture-key", retentionDays: 3650 } });
  const { admin, dataDir, phone, talon } = world;
  cpSync(fixture(1), dataDir, { recursive: true });
  const store = await openStore({ dataDir });
  const contents = JSON.parse(readFileSync(join(dataDir, "contents.json"), "utf8"));
  expect(await dump(store)).toMatchObject(contents);

  const directory = new Directory(
    await parseConfig(world.config, builtInPlugins, { folder: ROOT, env: {} }),
    store,
    new Sealer("fixture-key"),
  );
  await directory.refresh();
  expect(directory.account("added").settings.own.projectSecret).toMatch(/^secret-/);
  // The Talon that it names is long gone.
  await directory.register({ ...directory.registrations()[0], callbackBaseUrl: talon.url });
  await store.close();

  phone.database.chats.set(`iMessage;-;${ADA}`, { name: "" });
  await world.start();
  await world.register();
  // What was queued has expired by now, or will have by the time that this is next run.
  const finished = async () => {
    await admin.retryMessages({ all: true });
    return [world.heard().map((text) => text.replace(/^\[Sent .*\n/, "")), world.said().sort()];
  };
  await expect.poll(finished).toEqual([["not yet forwarded"], ["not yet sent", "second half"]]);
  expect(await (await fetch(`${world.url}/files/${contents.files[0].token}`)).text()).toBe("linked");
});
