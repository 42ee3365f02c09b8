/** Every failure names its true cause. */
import { createServer, request as forward } from "node:http";
import { createServer as createHttp2Server } from "node:http2";
import { describe, expect, it } from "vitest";
import { API_KEY } from "../../mocks/host.js";
import { freePort, Listener } from "../../mocks/net.js";
import { TalonStandIn } from "../../mocks/talon/stand-in.js";
import { pdf } from "../support/media.js";
import { ADA, accountFor, bluebubbles, numbered, photon, quietWorld, receiver, started } from "../support/world.js";

async function serving(server) {
  const listener = await started(new Listener(server, await freePort()));
  await listener.start();
  return listener.url;
}

/** A world whose Talon is behind an HTTP/1 proxy, which answers by itself when `refuse` gives a status. */
async function behindProxy(refuse) {
  const world = await quietWorld({ talon: { transport: "grpc-web" }, register: false });
  const proxy = createServer(async (request, response) => {
    const body = Buffer.concat(await request.toArray());
    const status = refuse(body);
    if (status) return response.writeHead(status, { "content-type": "text/html" }).end("<h1>nginx</h1>");
    const { method, headers } = request;
    return forward(world.talon.url + request.url, { method, headers }, (answer) =>
      answer.pipe(response.writeHead(answer.statusCode, answer.headers)),
    )
      .on("error", () => response.destroy())
      .end(body);
  });
  await world.register({ callbackBaseUrl: await serving(proxy) });
  return world;
}

describe("a proxy before Talon", () => {
  it("that refuses a large request has the file go by a link, and the chat moves on", async () => {
    const { heard, text } = await behindProxy((body) => body.length > 2 ** 20 && 413);
    await text(ADA, "", { files: [{ name: "a.pdf", bytes: pdf(2_000_000) }] });
    await text(ADA, "next");
    expect(heard()).toEqual([expect.stringMatching(/a\.pdf .*, at http/), "next"]);
  });

  it.each([401, 403])("that answers %i is not taken for a bad key", async (status) => {
    const refusals = { status };
    const { phone, account, heard } = await behindProxy(() => refusals.status);
    phone.text({ from: ADA, text: "hello" });
    await expect
      .poll(account)
      .toMatchObject({ talon: { reason: "proxy_refused", remedy: expect.not.stringContaining("reregister") } });
    refusals.status = undefined;
    await expect.poll(heard).toEqual(["hello"]);
  });
});

it("tells a proxy before Photon's lines from a bad token", async () => {
  const grpcAddress = (await serving(createHttp2Server((_request, response) => response.writeHead(403).end()))).replace(
    "http://",
    "",
  );
  const { start, state } = await quietWorld({ provider: photon, account: { grpcAddress }, start: false });
  await start();
  await expect.poll(state).toBe("degraded: proxy_refused");
});

it("keeps the status of an answer whose message has a bare %", async () => {
  const { phone, admin, register } = await quietWorld({ register: false });
  const refusal = {
    ":status": 200,
    "content-type": "application/grpc",
    "grpc-status": "3",
    "grpc-message": "47% mistaken",
  };
  const talon = createHttp2Server().on("stream", (stream) =>
    stream
      .on("error", () => {})
      .resume()
      .respond(refusal, { endStream: true }),
  );
  await register({ callbackBaseUrl: await serving(talon) });
  const { guid } = phone.text({ from: ADA, text: "hello" });
  await expect
    .poll(() => admin.getMessage({ id: guid }))
    .toMatchObject({ reason: "talon_refused", detail: expect.stringContaining("47% mistaken") });
});

it("takes Talon's database being down for an outage, however long", async () => {
  const { phone, talon, account, admin, heard, text } = await quietWorld({ timings: { retryCapMs: 20 } });
  await text(ADA, "first");
  talon.databaseIsDown = true;
  const { guid } = phone.text({ from: ADA, text: "second" });
  await expect.poll(async () => (await admin.getMessage({ id: guid })).journey.length).toBeGreaterThan(45);
  expect(await account()).toMatchObject({ deadLetters: 0, talon: { reason: "talon_failing" } });
  talon.databaseIsDown = false;
  await expect.poll(heard).toEqual(["first", "second"]);
});

it("names a callback URL that cannot be reached, which the tenant's callbackUrl overrides", async () => {
  const { talon, admin, config, heard, register, restart, text } = await quietWorld({ register: false });
  await register({ callbackBaseUrl: `http://127.0.0.1:${await freePort()}/v1/connectors` });
  expect((await admin.checkTalon({})).problem.remedy).toContain("TALON_GATEWAY_BASE_URL");
  config.tenants[0].callbackUrl = talon.url;
  await restart();
  await text(ADA, "hello");
  expect([heard(), (await admin.checkTalon({})).problem]).toEqual([["hello"], undefined]);
});

it("says why it refused a registration, until one is taken", async () => {
  const { account, register, restart } = await quietWorld({ register: false });
  await register({ callbackAuthKind: "mtls" });
  await restart();
  expect(await account()).toMatchObject({
    refused: true,
    talon: { detail: expect.stringContaining("must be bearer or hmac") },
  });
  await register();
  await expect.poll(account).toMatchObject({ refused: false, registered: true });
});

it("flags only the tenant whose Talon can be shown to have the wrong key", async () => {
  const tenants = [{ id: "home", apiKey: API_KEY }, ...numbered(2).map((id) => ({ id, apiKey: `key-${id}` }))];
  const world = await quietWorld({ config: { tenants }, account: { tenant: "home" } });
  for (const { id, apiKey } of tenants.slice(1)) {
    await world.admin.addAccount({ account: accountFor(await started(bluebubbles()), { id, tenant: id }) });
    await Object.assign(await started(TalonStandIn.launch({ apiKey })), { hosts: [world.url] }).register("bluebubbles");
  }
  const wrong = Object.assign(await started(TalonStandIn.launch({ apiKey: "outdated" })), { hosts: [world.url] });
  const flagged = async () =>
    (await world.admin.getStatus({})).registrations.flatMap(({ tenant, warning }) => (warning ? tenant : []));
  await wrong.post("bluebubbles", "deliveries", {});
  expect(await flagged()).toEqual([]);
  await wrong.post("bluebubbles", "deliveries", { matchFields: { accountId: "m1" } });
  expect(await flagged()).toEqual(["m1"]);
});

it("blanks a secret and an address that another system's words bring into the log", async () => {
  const { phone, logs, register } = await quietWorld({ register: false });
  await register({ callbackBaseUrl: (await receiver()).url, protocolVersion: ADA });
  await register({ protocolVersion: phone.password });
  expect(logs.filter((line) => line.includes("registration was refused"))).toEqual([
    expect.stringContaining("…01"),
    expect.stringContaining("[secret]"),
  ]);
});
