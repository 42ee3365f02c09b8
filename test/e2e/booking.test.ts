/** The example booking system, as a program of its own, with the real Talon. */
import { spawn } from "node:child_process";
import { once } from "node:events";
import { expect, inject, it, onTestFinished } from "vitest";
import { API_KEY } from "../../mocks/host.js";
import { freePort } from "../../mocks/net.js";
import { ROOT } from "../../mocks/programs.js";
import { diagnosis, embeddedWorld } from "../support/talon.js";
import { ADA, BEN } from "../support/world.js";

const WEBHOOK_SECRET = `whsec_${"QUJD".repeat(11)}`;

/** Cancels the booking that it is asked to, and passes on what it is told. */
function receptionist({ turn: { texts, results } }) {
  const [, id] = /cancel (booking-\d)/.exec(texts.at(-1)) ?? [];
  if (id && results.length === 0) return { tool: "mcp_imessage_booking_cancel", args: { id } };
  return id ? "I have asked the desk." : (/^\| (.*)/m.exec(texts.at(-1))?.[1] ?? "Thank you.");
}

it.skipIf(!inject("talon"))("sends a reminder, hears the answer, and cancels once after a person's yes", async () => {
  const url = `http://127.0.0.1:${await freePort()}`;
  const world = await embeddedWorld({
    tenants: [{ id: "home", apiKey: API_KEY, webhooks: [{ url: `${url}/events`, secret: WEBHOOK_SECRET }] }],
    account: { toolServers: [{ name: "booking", url: `${url}/mcp`, headers: { authorization: "Bearer desk-key" } }] },
  });
  const { host, said } = world;
  world.model.answer = receptionist;
  const { token } = await host.admin.createToken({ name: "Booking system", scope: "send" });
  const env = {
    SEND_TOKEN: token,
    WEBHOOK_SECRET,
    BOOKING_KEY: "desk-key",
    HOST_URL: host.url,
    PORT: new URL(url).port,
  };
  const example = spawn(process.execPath, ["examples/booking-system.js"], { cwd: ROOT, env });
  onTestFinished(() => void example.kill());
  await once(example.stdout, "data");
  let printed = "";
  example.stdout.on("data", (data) => (printed += data));
  const bookings = async (init) =>
    (await fetch(`${url}/bookings`, { headers: { authorization: "Bearer desk-key" }, ...init })).json();
  const approve = async () => {
    const [{ id }] = JSON.parse((await host.cli(["drafts", "--json"])).stdout).drafts;
    expect(await host.cli(["drafts", "approve", id])).toMatchObject({ code: 0 });
  };

  await bookings({ method: "POST", body: JSON.stringify({ phone: ADA, at: new Date(Date.now() + 86_400_000) }) });
  await expect.poll(said).toEqual([expect.stringContaining("Reply YES to confirm")]);
  await world.ask(ADA, "Yes!");
  await expect.poll(bookings).toMatchObject([{ reminder: "sent", status: "confirmed" }]);

  expect(await world.ask(BEN, "cancel booking-1")).toBe("I have asked the desk.");
  await approve();
  await expect.poll(() => said().at(-1)).toBe("They have no such booking.");

  expect(await world.ask(ADA, "Please cancel booking-1")).toBe("I have asked the desk.");
  expect(await bookings()).toMatchObject([{ status: "confirmed" }]);
  await approve();
  await expect
    .poll(() => world.phone.sent.at(-1))
    .toMatchObject({ text: "Cancelled booking-1.", chatId: expect.stringContaining(ADA) });
  expect([await bookings(), printed]).toMatchObject([[{ status: "cancelled" }], "Cancelled booking-1.\n"]);
  expect((await diagnosis(host)).problems.filter(({ result }) => result === "fail")).toEqual([]);
});
