import { describe, expect, inject, it } from "vitest";
import { servePhone } from "../../mocks/demo/phone.js";
import { ADMIN_TOKEN } from "../../mocks/host.js";
import { faults } from "../../mocks/simulator.js";
import { openPage } from "../support/browser.js";
import { ADA, programWorld, STRANGER, started, startProgram } from "../support/world.js";

describe.skipIf(!inject("chromium"))("the console, in Chromium", () => {
  it("asks for the token, and says what to do when it is empty", async () => {
    const host = await startProgram({});
    const { page, errors, origins, textOf } = await openPage();
    await page.goto(`${host.url}/console/`);
    for (const [token, selector, shown] of [
      ["wrong", "#sign-in", "That token is not right."],
      [ADMIN_TOKEN, "main", "No accounts yet"],
    ]) {
      await page.getByLabel("Admin token").fill(token);
      await page.keyboard.press("Enter");
      await expect.poll(() => textOf(selector)).toContain(shown);
    }
    expect(await textOf("#registrations")).toContain("talon-imessage connect");
    await host.stop();
    await expect.poll(() => textOf("#summary")).toContain("does not answer");
    expect([errors, [...origins]]).toEqual([[], [host.url]]);
  });

  it("updates live, shows text as text, and works by keyboard alone", async () => {
    const { phone, host, said } = await programWorld();
    const { page, errors, textOf } = await openPage();
    await page.goto(`${host.url}/console#token=${ADMIN_TOKEN}`);
    await expect.poll(() => textOf("#accounts")).toContain("connected");
    expect(page.url()).not.toContain(ADMIN_TOKEN);
    const press = async (name) => {
      const target = page.getByRole("button", { name }).first();
      await target.waitFor();
      for (let tabs = 0; tabs < 30 && !(await target.evaluate((element) => element === document.activeElement)); tabs++)
        await page.keyboard.press("Tab");
      await page.keyboard.press("Enter");
    };

    const hostile = '<img src=x onerror="throw 1"><b>hi</b>';
    phone.sendFault = faults("refused-for-good");
    phone.text({ from: STRANGER, text: hostile });
    await press(`Allow ${STRANGER}`);
    await expect.poll(() => textOf("#dead")).toContain(hostile);
    await press(/^Retry message/);
    await expect.poll(said).toEqual([`You said: ${hostile}`]);
    await expect.poll(() => textOf("#dead")).toContain("None.");

    await press(/You said/);
    await expect.poll(() => textOf("#journey")).toMatch(/onerror[\s\S]*chat not found[\s\S]*retried[\s\S]*sent/);
    expect([await page.locator("img").count(), errors]).toEqual([0, []]);
    await page.keyboard.press("Escape");
    await expect.poll(() => page.locator("#traffic svg").getAttribute("aria-label")).toMatch(/^2 messages/);

    phone.acceptsCredentials = false;
    await expect.poll(() => textOf("#accounts")).toMatch(/revoked[\s\S]*refuses the password[\s\S]*Use the password/);
  });

  it("fits a phone, in dark mode", async () => {
    const { phone, host } = await programWorld();
    for (const from of [ADA, `${"long".repeat(15)}@example.com`]) phone.text({ from, text: "x".repeat(500) });
    const { page, textOf } = await openPage({ viewport: { width: 360, height: 740 }, colorScheme: "dark" });
    await page.goto(`${host.url}/console#token=${ADMIN_TOKEN}`);
    await expect.poll(() => textOf("#messages")).toContain("You said");
    expect(
      await page.evaluate(() => [
        document.documentElement.scrollWidth,
        getComputedStyle(document.body).backgroundColor,
      ]),
    ).toEqual([360, "rgb(17, 19, 23)"]);
  });

  it("sits beside the demo's phone", async () => {
    const { phone, host } = await programWorld();
    const demo = await started(
      servePhone({ BlueBubbles: phone }, { you: ADA, consoleUrl: `${host.url}/console#token=${ADMIN_TOKEN}` }),
    );
    const { page, textOf } = await openPage();
    await page.goto(demo.url);
    await page.getByLabel("Message").fill("hello");
    await page.keyboard.press("Enter");
    await expect.poll(() => textOf("aside")).toContain("You said: hello");
    await expect.poll(() => page.frameLocator("iframe").locator("#messages").innerText()).toContain("You said: hello");
  });
});
