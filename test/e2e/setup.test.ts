/** From nothing to an answered text, and the usual mistakes on the way. */
import { spawn } from "node:child_process";
import { existsSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, inject, it, onTestFinished } from "vitest";
import { parse, parseAllDocuments } from "yaml";
import { API_KEY, HostProcess, NAMESPACE, PROGRAM, runCli } from "../../mocks/host.js";
import { freePort } from "../../mocks/net.js";
import { end } from "../../mocks/programs.js";
import { AGENT, RealTalon } from "../../mocks/talon/real.js";
import { connect, realWorld } from "../support/talon.js";
import {
  ADA,
  accountFor,
  bluebubbles,
  LINE,
  PROVIDERS,
  photon,
  started,
  startProgram,
  temporaryFolder,
} from "../support/world.js";

const flagsFor = (account) =>
  Object.entries(account).flatMap(([key, value]) => [
    `--${key.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`)}`,
    String(value),
  ]);

async function diagnosis(host) {
  const { code, stdout } = await host.cli(["doctor", "--json"]);
  return { code, problems: JSON.parse(stdout).checks.filter(({ result }) => result !== "ok") };
}

describe("init", () => {
  it("writes nothing when the provider refuses or an answer is missing, and never replaces a config unasked", async () => {
    const [mac, cwd] = [await started(bluebubbles()), temporaryFolder()];
    const init = (account, ...more) => runCli(["init", ...flagsFor(account), ...more], { cwd });
    expect(await init({ ...mac.account, password: "wrong", namespace: "a" })).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("refuses the password"),
    });
    expect(await init(mac.account)).toMatchObject({ code: 1, stderr: expect.stringContaining("--namespace") });
    for (const [mistake, cause] of [
      ["--allow=5555550101", /^--allow: .* country code/],
      ["--url=ftp://mac", /^--url must be an http/],
      ["--pasword=hunter2", /unknown option '--pasword'\n/],
    ])
      expect((await init({ ...mac.account, namespace: "a" }, mistake)).stderr).toMatch(cause);
    expect(existsSync(join(cwd, "secrets"))).toBe(false);

    const account = { ...mac.account, namespace: "a" };
    expect((await init(account)).code).toBe(0);
    const key = readFileSync(join(cwd, "secrets/secret-key"), "utf8");
    expect(await init(account)).toMatchObject({ code: 1, stderr: expect.stringContaining("--force") });
    expect((await init(account, "--force")).code).toBe(0);
    expect([
      readFileSync(join(cwd, "secrets/secret-key"), "utf8"),
      statSync(join(cwd, "secrets/secret-key")).mode & 0o777,
    ]).toEqual([key, 0o600]);

    expect((await init({ ...account, password: "another" }, "--config", "second.yaml", "--skip-check")).code).toBe(0);
    expect(readFileSync(join(cwd, "secrets/bluebubbles-password"), "utf8")).toBe(`${mac.password}\n`);
  });

  it("asks on a terminal, and asks again after a wrong password or a number that is none", async () => {
    const [mac, cwd] = [await started(bluebubbles()), temporaryFolder()];
    const asTerminal = "data:text/javascript,Object.assign(process.stdin, { isTTY: true, setRawMode() {} })";
    const child = spawn(process.execPath, ["--import", asTerminal, PROGRAM, "init"], { cwd });
    onTestFinished(() => end(child, "SIGKILL"));
    let [screen, everything] = ["", ""];
    child.stdout.on("data", (chunk) => {
      screen += chunk;
      everything += chunk;
    });
    const ERASE_LINE = "\x15";
    for (const [question, answer] of [
      ["What are you setting up?", ""],
      ["Which provider?", ""],
      ["Whose Apple ID", "j"],
      ["server's address", mac.account.url],
      ["server's password", "wrong"],
      [/refuses the password[\s\S]*server's address/, ""],
      ["server's password", mac.password],
      ["Talon namespace", "acme"],
      ["Who may text", "555 0101"],
      ["country code", ERASE_LINE + ADA],
    ]) {
      await expect.poll(() => screen).toMatch(question);
      screen = "";
      child.stdin.write(`${answer}\r`);
    }
    await expect.poll(() => child.exitCode).toBe(0);
    const { accounts } = parse(readFileSync(join(cwd, "talon-imessage.yaml"), "utf8"));
    expect(accounts).toMatchObject([
      { url: mac.account.url, namespace: "acme", allowFrom: [ADA], selfChat: true, ownMessages: "takeover" },
    ]);
    expect(readFileSync(join(cwd, accounts[0].password.file), "utf8")).toBe(`${mac.password}\n`);
    expect(everything).not.toContain(mac.password);
  });
});

it("doctor works with the server down, and tells a wrong password from a Mac that is off", async () => {
  const [wrong, off, scripted] = await Promise.all(
    [bluebubbles(), bluebubbles(), bluebubbles({ info: { helper_connected: false } })].map(started),
  );
  await off.stop();
  scripted.clockBehindMs = 30 * 3_600_000;
  const accounts = [
    accountFor(wrong, { id: "wrong", password: "nope" }),
    accountFor(off, { id: "off" }),
    accountFor(scripted, { id: "scripted" }),
  ];
  const { code, problems } = await diagnosis(await started(HostProcess.create({ accounts })));
  expect(code).toBe(1);
  expect(problems.every(({ fix }) => fix)).toBe(true);
  expect(problems.filter(({ name }) => name !== "registration")).toMatchObject([
    { name: "server", result: "fail" },
    { name: "store", result: "warn" },

    { account: "wrong", name: "login", detail: expect.stringContaining("refuses the password") },
    { account: "off", name: "login", detail: expect.stringContaining("cannot be reached") },
    { account: "scripted", result: "warn", detail: expect.stringContaining("Private API") },
    { account: "scripted", result: "warn", detail: expect.stringContaining("clock is 30 hours behind") },
  ]);
});

it("init names a project's lines, and says when its gRPC cannot be reached", async () => {
  const cloud = await started(photon({ lines: [LINE] }));
  const account = { ...cloud.account, namespace: "a", grpcAddress: `127.0.0.1:${await freePort()}` };
  const { stdout } = await runCli(["init", ...flagsFor(account)], { cwd: temporaryFolder() });
  expect(stdout).toContain(`The account is reached at ${LINE}.\nNote: Photon's live stream is down`);
});

it("doctor says to restart when only the running host has the wrong password", async () => {
  const mac = await started(bluebubbles());
  const host = await started(HostProcess.create({ accounts: [accountFor(mac, { password: "wrong" })] }));
  await host.start();
  await expect.poll(async () => (await host.admin.getStatus({})).accounts[0].status).toBe("revoked");
  host.configure({ accounts: [accountFor(mac)] });
  expect((await diagnosis(host)).problems[0]).toMatchObject({ name: "status", fix: expect.stringMatching(/^Restart/) });
});

it("doctor says when messages come only by polling", async () => {
  const mac = await started(bluebubbles());
  const host = await startProgram({ accounts: [accountFor(mac, { pollMs: 200 })] });
  mac.mute = true;
  const reason = async () =>
    mac.text({ from: ADA, text: "hello" }) && (await host.admin.getStatus({})).accounts[0].reason;
  await expect.poll(reason, { interval: 300 }).toBe("live_events_missing");
  expect((await diagnosis(host)).problems).toContainEqual(
    expect.objectContaining({ name: "live events", result: "fail" }),
  );
});

describe.skipIf(!inject("talon"))("on the real Talon", () => {
  it.each(PROVIDERS)("init, serve and connect get a text answered on %s", async (_name, provider) => {
    const [talon, phone, host] = await Promise.all(
      [RealTalon.launch(), provider(), freePort().then((port) => new HostProcess(port))].map(started),
    );
    const init = await host.cli([
      "init",
      ...flagsFor({ ...phone.account, namespace: NAMESPACE, allow: ADA, listen: `127.0.0.1:${host.port}` }),
    ]);
    expect(init).toMatchObject({ code: 0, stdout: expect.stringContaining("accepts the credentials") });
    expect(readFileSync(host.configFile, "utf8")).not.toContain(phone.account.password ?? phone.account.projectSecret);
    await host.start();
    expect(await connect(host, talon)).toMatchObject({ code: 0, stderr: "" });
    phone.text({ from: ADA, text: "hello" });
    await expect.poll(() => phone.sent).toMatchObject([{ text: "You said: hello" }]);
    expect(await diagnosis(host)).toEqual({ code: 0, problems: [] });
    expect((await host.cli(["status"])).code).toBe(0);
  });

  it("what manifests prints routes a DM and a group to different Connectors", async () => {
    const [talon, phone] = await Promise.all([RealTalon.launch(), photon()].map(started));
    await talon.addAgent(NAMESPACE, "host");
    const host = await startProgram({ accounts: [accountFor(phone, { id: "My_Line.1", groups: { allow: ["*"] } })] });
    const { stdout } = await host.cli(["manifests", "--agent", AGENT, "--group-agent", "host"]);
    expect(stdout).not.toContain(API_KEY);
    for (const document of parseAllDocuments(stdout)) await talon.apply(document.toJS());
    phone.text({ from: ADA, text: "dm" });
    phone.text({ from: ADA, text: "group", group: "g" });
    await expect.poll(() => phone.sent).toHaveLength(2);
    const connectorOf = async (agent) =>
      (await talon.sessions(agent)).map(({ labels }) => labels["talon.impalasys.com/connector"]);
    expect([await connectorOf(AGENT), await connectorOf("host")]).toEqual([
      ["imessage-My_Line.1-dm"],
      ["imessage-My_Line.1-group"],
    ]);
    expect(await connect(host, talon, "--group-agent", "host")).toMatchObject({
      stdout: expect.not.stringContaining("updated"),
      stderr: "",
    });
  });

  it("connect applies a class again only for a reason, and warns first", async () => {
    const { talon, phone, host, said } = await realWorld();
    const sessionsAfterAText = async () => {
      const answers = said().length;
      phone.text({ from: ADA, text: "hello" });
      await expect.poll(said).toHaveLength(answers + 1);
      return (await talon.sessions()).length;
    };
    expect(await sessionsAfterAText()).toBe(1);
    expect(await connect(host, talon)).toMatchObject({ code: 0, stderr: "" });
    expect(await sessionsAfterAText()).toBe(1);
    expect(await connect(host, talon, "--reregister")).toMatchObject({
      code: 0,
      stderr: expect.stringContaining("without its memory"),
    });
    expect(await sessionsAfterAText()).toBe(2);

    await host.stop();
    host.configure({ accounts: [accountFor(phone)], dataDir: "./lost-everything" });
    await host.start();
    expect(await connect(host, talon, "--keep-sessions")).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/without its memory.*Nothing was changed/),
    });
    expect(await connect(host, talon)).toMatchObject({
      code: 0,
      stderr: expect.stringContaining("not registered with this host"),
    });
  });

  it("an API key that is changed on our side shows in the log, in status and in doctor", async () => {
    const { talon, phone, host, said } = await realWorld();
    await host.stop();
    host.configure({ accounts: [accountFor(phone)], tenants: [{ id: "home", apiKey: "a-new-key" }] });
    await host.start();
    phone.text({ from: ADA, text: "hello" });
    await expect.poll(said).toHaveLength(1);
    expect(host.output.match(/api_key_refused/g)).toHaveLength(1);
    expect((await host.cli(["status"])).stdout).toContain("had a wrong API key");
    expect(await diagnosis(host)).toMatchObject({
      code: 1,
      problems: [{ name: "API key" }, { name: "class", detail: expect.stringContaining("another API key") }],
    });
    await connect(host, talon);
    expect(await diagnosis(host)).toEqual({ code: 0, problems: [] });
  });

  it("each mistake explains itself", async () => {
    const [talon, mac] = await Promise.all([RealTalon.launch(), bluebubbles()].map(started));
    const host = await startProgram({
      accounts: [accountFor(mac)],
      tenants: [{ id: "home", apiKey: "not what Talon has" }],
    });
    const fails = (cause) => ({ code: 1, stderr: expect.stringMatching(cause) });
    expect(await connect(host, talon, "--token", "wrong")).toMatchObject(fails(/refuses the token/));
    expect(await connect(host, talon, "--agent", "typo")).toMatchObject(fails(/no agent "typo".*assistant/));
    expect(await connect(host, talon, "--api-key-env", "TALON_IMESSAGE_API_KEY")).toMatchObject(
      fails(/is in Error[\s\S]*apiKey/),
    );

    const [connectorClass, route] = JSON.parse(
      (await host.cli(["manifests", "--agent", AGENT, "--inline-key", "--json"])).stdout,
    );
    await talon.apply(connectorClass);
    expect((await diagnosis(host)).problems).toMatchObject([
      { name: "routes", result: "fail", fix: expect.stringContaining("connect") },
    ]);
    mac.text({ from: ADA, text: "early" });
    await expect.poll(async () => (await host.admin.listMessages({})).messages[0]?.reason).toBe("unmatched");
    await expect
      .poll(() => host.cli(["status"]))
      .toMatchObject({ code: 1, stdout: expect.stringContaining("No Connector") });
    await talon.apply(route);
    await expect.poll(() => mac.sent).toMatchObject([{ text: "You said: early" }]);
    expect((await host.cli(["status"])).code).toBe(0);

    route.spec.consumer.session = { agent: { name: AGENT }, sessionId: (await talon.sessions())[0].sessionId };
    await talon.apply(route);
    expect(await diagnosis(host)).toMatchObject({
      code: 0,
      problems: [{ result: "warn", detail: expect.stringContaining("pins a Session") }],
    });

    await talon.stop();
    expect(await connect(host, talon)).toMatchObject(fails(/Talon does not answer/));
    expect((await diagnosis(host)).problems).toMatchObject([{ name: "Talon", result: "fail" }]);
  });

  it("a callback URL that is refused or out of reach is named, and so is an agent that does not exist", async () => {
    const [talon, mac] = await Promise.all([RealTalon.launch({ cuttable: true }), bluebubbles()].map(started));
    const accounts = [accountFor(mac)];
    const host = await startProgram({
      accounts,
      tenants: [{ id: "home", apiKey: API_KEY, allowedHosts: ["talon.example.com"] }],
    });
    expect((await connect(host, talon)).stderr).toContain("is not in the tenant's allowedHosts");

    await Promise.all([host.stop(), talon.path.stop()]);
    host.configure({ accounts });
    await host.start();
    expect(await connect(host, talon)).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("TALON_GATEWAY_BASE_URL"),
    });
    expect((await diagnosis(host)).problems).toMatchObject([
      { name: "Talon", fix: expect.stringContaining("TALON_GATEWAY_BASE_URL") },
    ]);

    await talon.path.start();
    const [, route] = JSON.parse((await host.cli(["manifests", "--agent", "ghost", "--json"])).stdout);
    await talon.apply(route);
    expect((await diagnosis(host)).problems).toMatchObject([
      { name: "agent", detail: expect.stringContaining('"ghost"') },
    ]);
    mac.text({ from: ADA, text: "hello" });
    await expect.poll(async () => (await host.admin.getStatus({})).accounts[0].talon?.reason).toBe("agent_missing");
    await talon.addAgent(NAMESPACE, "ghost");
    await expect.poll(() => mac.sent).toMatchObject([{ text: "You said: hello" }]);
  });

  it("two clusters with the same ids stay apart", async () => {
    const [east, west, mac, cloud] = await Promise.all(
      [RealTalon.launch(), RealTalon.launch(), bluebubbles(), bluebubbles()].map(started),
    );
    const tenants = ["east", "west"].map((id) => ({ id, apiKey: `key-of-${id}` }));
    const host = await startProgram({ tenants, accounts: [accountFor(mac, { id: "a", tenant: "east" })] });
    writeFileSync(join(host.folder, "b.json"), JSON.stringify(accountFor(cloud, { id: "b", tenant: "west" })));
    expect((await host.cli(["accounts", "add", "b.json"])).code).toBe(0);
    expect(await connect(host, east)).toMatchObject({ code: 1, stderr: expect.stringContaining("--tenant") });
    await connect(host, east, "--tenant", "east");
    expect((await connect(host, west, "--tenant", "east")).stderr).toContain(`with another Talon, at ${east.url}`);
    await connect(host, west, "--tenant", "west");
    expect((await connect(host, east, "--tenant", "west")).stderr).toContain("belongs to the tenant east");
    mac.text({ from: ADA, text: "east" });
    cloud.text({ from: ADA, text: "west" });
    await expect
      .poll(() => [mac, cloud].map(({ sent }) => sent.map(({ text }) => text)))
      .toEqual([["You said: east"], ["You said: west"]]);
    expect([east, west].map(({ model }) => model.prompts.flatMap(({ texts }) => texts))).toEqual([["east"], ["west"]]);
  });
});
