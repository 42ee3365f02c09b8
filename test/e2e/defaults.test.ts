/** The built program with merging, pacing and the breaker as users get them. */
import { expect, it } from "vitest";
import { ADA, BEN, bluebubbles, numbered, photon, programWorld } from "../support/world.js";

const AS_SHIPPED = {
  mergeWindowMs: undefined,
  sendsPerMinute: undefined,
  turnsPerMinute: undefined,
  sendSettleMs: undefined,
};

it("waits for the rest of a thought, and paces the bubbles of the answer", async () => {
  const { phone, talon, host, said } = await programWorld({
    provider: () => bluebubbles({ pollerDelayMs: 500 }),
    account: { ...AS_SHIPPED, bubblePerParagraph: true },
  });
  talon.answer = () => numbered(5).join("\n\n");
  const { guid } = phone.text({ from: ADA, text: "book a table" });
  // The host has the first, so only a wait can bring the two together.
  await expect.poll(() => host.admin.getMessage({ id: guid })).toBeDefined();
  phone.text({ from: ADA, text: "for two", at: phone.database.byGuid.get(guid).date + 1500 });
  await expect.poll(said).toEqual(numbered(5));
  expect(talon.events.map(({ text }) => text)).toEqual(["book a table\nfor two"]);
  expect((await host.admin.listMessages({})).messages[0].journey.map(({ outcome }) => outcome)).toContain("paced");
});

it("pauses two bots that answer each other after half a second, and no other chat", async () => {
  const { phone, host, said } = await programWorld({ provider: photon, account: AS_SHIPPED });
  phone.onSent = ({ chatId }) => chatId.includes(ADA) && setTimeout(() => phone.text({ from: ADA, text: "beep" }), 500);
  phone.text({ from: ADA, text: "beep" });
  await expect
    .poll(async () => (await host.admin.listChats({})).chats[0]?.paused, { timeout: 200_000, interval: 1000 })
    .toBe("loop");
  phone.text({ from: BEN, text: "hello" });
  await expect.poll(() => said().at(-1)).toBe("You said: hello");
});
