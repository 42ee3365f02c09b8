/** Runs what the manual shows. */
import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { Ajv } from "ajv";
import { describe, expect, inject, it } from "vitest";
import { parse } from "yaml";
import { HostProcess, PROGRAM } from "../../mocks/host.js";
import { freePort } from "../../mocks/net.js";
import { exec, ROOT } from "../../mocks/programs.js";
import { faults } from "../../mocks/simulator.js";
import { RealTalon } from "../../mocks/talon/real.js";
import { builtInPlugins } from "../../plugins/index.js";
import { jsonSchema, withCurrentTables } from "../../scripts/config-reference.js";
import { variableName } from "../../src/config/environment.js";
import { parseConfig } from "../../src/config/load.js";
import { newDatabase } from "../support/stores.js";
import { realWorld } from "../support/talon.js";
import { ADA, accountFor, bluebubbles, photon, STRANGER, started } from "../support/world.js";

const PAGES = [
  "README.md",
  ...readdirSync(join(ROOT, "docs"))
    .filter((name) => name.endsWith(".md"))
    .map((name) => `docs/${name}`),
];
const read = (page) => readFileSync(join(ROOT, page), "utf8");
const blocks = (page, language) =>
  [...read(page).matchAll(new RegExp(`\`\`\`${language}\n([^]*?)\`\`\``, "g"))].map(([, body]) => body);
const commandsOf = (page) =>
  blocks(page, "sh")
    .flatMap((block) => block.replaceAll("\\\n", "").split("\n"))
    .filter((line) => /^talon-imessage /.test(line));

/** Through a shell, with the manual's example addresses pointed at the servers of this test. */
async function run(command, host, { talon, phone }) {
  if (/^talon-imessage serve/.test(command)) return host.start();
  const variables = Object.entries(phone.account).map(([key, value]) => [
    variableName(phone.account.provider, key),
    String(value),
  ]);
  const env = {
    ...process.env,
    ...Object.fromEntries(variables),
    TALON_TOKEN: talon.token,
    TALON_IMESSAGE_LISTEN: `127.0.0.1:${host.port}`,
  };
  const line = command
    .replace("talon-imessage", `"${process.execPath}" "${PROGRAM}"`)
    .replace("http://127.0.0.1:50051", talon.url)
    .replace("http://mac.local:1234", phone.account.url);
  return exec("sh", ["-c", line], { cwd: host.folder, env });
}

it("the reference tables and the JSON Schema are those of the program's own schemas", () => {
  expect(read("docs/configuration.md")).toBe(withCurrentTables(read("docs/configuration.md")));
  expect(read("config.schema.json")).toBe(jsonSchema());
});

it("every link leads somewhere", () => {
  const links = PAGES.flatMap((page) =>
    [...read(page).matchAll(/\]\((?!http)([^)#]+)/g)].map(([, target]) => join(ROOT, dirname(page), target)),
  );
  expect(links.length).toBeGreaterThan(10);
  expect(links.filter((path) => !existsSync(path))).toEqual([]);
});

it("every config loads and fits the JSON Schema, which refuses a misspelt key", async () => {
  const fits = new Ajv({ strict: false }).compile(JSON.parse(read("config.schema.json")));
  const configs = PAGES.flatMap((page) => blocks(page, "yaml").map((block) => parse(block))).filter(
    (config) => config.tenants,
  );
  const env = new Proxy(
    {},
    { get: (_target, name) => (name === "DATABASE_URL" ? "postgres://db/imessage" : `value-of-${String(name)}`) },
  );
  expect(configs.length).toBeGreaterThan(2);
  for (const config of configs) {
    await parseConfig(config, builtInPlugins, { folder: ROOT, env });
    expect([fits(config), fits.errors]).toEqual([true, null]);
  }
  const { accounts, ...rest } = configs.find((config) => config.accounts);
  expect(fits({ ...rest, accounts: [{ ...accounts[0], alowFrom: [] }] })).toBe(false);
});

it("every page with commands is run below", () => {
  expect(PAGES.filter((page) => commandsOf(page).length > 0).sort()).toEqual([
    "README.md",
    "docs/business.md",
    "docs/cluster.md",
    "docs/in-charge.md",
    "docs/operating.md",
    "docs/talon.md",
  ]);
});

describe.skipIf(!inject("talon"))("the commands of", () => {
  it.each([
    ["README.md", "bluebubbles", bluebubbles],
    ["README.md", "photon", photon],
    ["docs/business.md", "photon", photon],
  ])("%s get a text answered on %s", async (page, name, provider) => {
    const [talon, phone, host] = await Promise.all(
      [RealTalon.launch(), provider(), freePort().then((port) => new HostProcess(port))].map(started),
    );
    const commands = [
      commandsOf(page).find((command) => command.includes(`--provider ${name}`)),
      ...commandsOf("README.md").filter((command) => !command.includes("--provider")),
    ];
    for (const command of commands) await run(command, host, { talon, phone });
    phone.text({ from: ADA, text: "hello" });
    await expect.poll(() => phone.sent).toMatchObject([{ text: "You said: hello" }]);
  });

  it("the page on Talon work", async () => {
    const world = await realWorld();
    for (const command of commandsOf("docs/talon.md")) await run(command, world.host, world);
    expect(readFileSync(join(world.host.folder, "imessage.yaml"), "utf8")).toContain("kind: Connector");
  });

  it.skipIf(!inject("postgres"))("the pages on operating, tenants and being in charge work", async () => {
    const world = await realWorld({ account: { id: "mac" } });
    const { host, phone } = world;
    const cloud = await started(photon());
    phone.sendFault = faults("refused-for-good");
    for (const from of [ADA, STRANGER]) phone.text({ from, text: "hello" });
    await expect.poll(async () => (await host.admin.getStatus({})).accounts[0].deadLetters).toBe(1);

    const base = JSON.parse(readFileSync(host.configFile, "utf8"));
    const secretKey = { file: "data/secret.key" };
    const files = {
      "cloud.yaml": accountFor(cloud, { id: "cloud", tenant: "home" }),
      "new-secret.yaml": { projectSecret: cloud.projectSecret },
      "globex.yaml": { id: "globex", apiKey: "globex-key" },
      "restored.yaml": { ...base, dataDir: "restored" },
      "replicas.yaml": { ...base, secretKey, database: await newDatabase() },
    };
    for (const [name, content] of Object.entries(files))
      writeFileSync(join(host.folder, name), JSON.stringify(content));
    const commands = ["operating", "in-charge", "cluster"].flatMap((page) => commandsOf(`docs/${page}.md`));
    const needsHostStopped = (command) => / (restore|migrate) /.test(command);
    for (const command of commands.filter((each) => !needsHostStopped(each))) await run(command, host, world);
    await host.stop();
    for (const command of commands.filter(needsHostStopped)) await run(command, host, world);
    expect(world.said()).toEqual(expect.arrayContaining(["You said: hello", "Testing"]));
  });
});
