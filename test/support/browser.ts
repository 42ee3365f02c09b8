import { chromium } from "playwright-core";
import { inject, onTestFinished } from "vitest";

/** A page in a real Chromium, with what it requested and what went wrong in it. */
export async function openPage(options = {}) {
  const browser = await chromium.launch({
    executablePath: inject("chromium"),
    args: ["--disable-quic", "--disable-component-update"],
  });
  onTestFinished(() => browser.close());
  const page = await browser.newPage({ viewport: { width: 1200, height: 900 }, ...options });
  const [origins, errors] = [new Set(), []];
  page.on("request", (request) => origins.add(new URL(request.url()).origin));
  page.on("pageerror", (error) => errors.push(error.message));
  page.on("console", (message) => /Content Security Policy/.test(message.text()) && errors.push(message.text()));
  return { page, origins, errors, textOf: (selector) => page.locator(selector).innerText() };
}
