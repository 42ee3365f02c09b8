import { expect } from "vitest";
import { AGENT, RealTalon } from "../../mocks/talon/real.js";
import { accountFor, bluebubbles, started, startProgram } from "./world.js";

export function connect(host, talon, ...flags) {
  return host.cli(["connect", "--talon", talon.url, "--agent", AGENT, ...flags], { TALON_TOKEN: talon.token });
}

/** The built program between a simulator and the real Talon, connected as a user would do it. */
export async function realWorld({ provider = bluebubbles, account, config, flags = [] } = {}) {
  const [talon, phone] = await Promise.all([started(RealTalon.launch()), started(provider())]);
  const host = await startProgram({ accounts: [accountFor(phone, account)], ...config });
  expect(await connect(host, talon, ...flags)).toMatchObject({ code: 0 });
  return {
    talon,
    phone,
    host,
    said: () => phone.sent.map(({ text }) => text),
    /** What the model was sent. */
    prompted: () => talon.model.prompts.flatMap(({ texts }) => texts),
  };
}

export const flagsFor = (account) =>
  Object.entries(account).flatMap(([key, value]) => [
    `--${key.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`)}`,
    String(value),
  ]);

export async function diagnosis(host) {
  const { code, stdout } = await host.cli(["doctor", "--json"]);
  return { code, problems: JSON.parse(stdout).checks.filter(({ result }) => result !== "ok") };
}
