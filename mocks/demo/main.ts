/** The connector between simulated providers and Talon, with no Mac or account. */
import { spawn } from "node:child_process";
import { createInterface } from "node:readline";
import { BlueBubblesSimulator } from "../bluebubbles/simulator.js";
import { ADMIN_TOKEN, HostProcess, NAMESPACE } from "../host.js";
import { until } from "../net.js";
import { PhotonSimulator } from "../photon/simulator.js";
import { findProgram } from "../programs.js";
import { RECOGNISER } from "../samples.js";
import { AGENT, RealTalon } from "../talon/real.js";
import { TalonStandIn } from "../talon/stand-in.js";
import { demoAnswer, PHRASES } from "./agent.js";
import { servePhone } from "./phone.js";

const YOU = "+15555550101";
const cleanups: (() => Promise<void>)[] = [];

async function finish(code: number): Promise<never> {
  for (const cleanup of cleanups.splice(0).reverse()) await cleanup();
  process.exit(code);
}

async function connectTalon(host: HostProcess): Promise<void> {
  console.log("Starting Talon (the first run fetches it)...");
  const real = await RealTalon.launch().catch((error: Error) => {
    console.log(`The real Talon cannot run here (${error.message}), so a stand-in is used.`);
  });
  if (real) {
    cleanups.push(() => real.destroy());
    real.model.answer = demoAnswer;
    const { code, stderr } = await host.cli(["connect", "--talon", real.url, "--agent", AGENT], {
      TALON_TOKEN: real.token,
    });
    if (code !== 0) throw new Error(stderr);
    console.log("The real Talon is running, with an agent whose model echoes.");
    console.log(`It also understands: ${PHRASES.join("; ")}.`);
    return;
  }
  const standIn = await TalonStandIn.launch();
  standIn.hosts = [host.url];
  for (const provider of ["bluebubbles", "photon"]) await standIn.register(provider);
}

function openInBrowser(url: string): void {
  spawn(process.platform === "darwin" ? "open" : "xdg-open", [url], { stdio: "ignore", detached: true })
    .on("error", () => {})
    .unref();
}

async function demo(): Promise<void> {
  const phones = { BlueBubbles: await BlueBubblesSimulator.launch(), Photon: await PhotonSimulator.launch() };
  const settings = {
    namespace: NAMESPACE,
    allowFrom: [YOU],
    mergeWindowMs: 1000,
    tools: "*",
    briefing: true,
    readDocuments: true,
  };
  const host = await HostProcess.create({
    transcribe: findProgram(RECOGNISER.slice(0, 1)) && { command: RECOGNISER },
    accounts: [
      { id: "mac", ...settings, ...phones.BlueBubbles.account },
      { id: "cloud", ...settings, ...phones.Photon.account },
    ],
  });
  cleanups.push(() => host.destroy());
  await (await host.start()).connected();
  await connectTalon(host);

  const phone = await servePhone(phones, { you: YOU, consoleUrl: `${host.url}/console#token=${ADMIN_TOKEN}` });
  phone.onBubble = ({ line, mine, text }) => console.log(`  ${line.padEnd(11)}  ${mine ? "you  " : "agent"}  ${text}`);
  console.log("\nOne exchange on each simulated provider:");
  for (const [line, simulator] of Object.entries(phones)) {
    phone.write(line, `Hello over ${line}`);
    await until(`an answer over ${line}`, () => simulator.sent.length > 0, 60_000);
  }
  if (!process.stdin.isTTY) return;

  phones.BlueBubbles.text({ from: "+15555550199", text: "Hi, is this the agent?" });
  console.log(
    `\nThe console and a phone are at ${phone.url}\nOr type here to text the agent. Start with "photon " to use that line. Ctrl-D ends the demo.\n`,
  );
  openInBrowser(phone.url);
  for await (const typed of createInterface({ input: process.stdin })) {
    if (typed.trim()) phone.write(/^photon /i.test(typed) ? "Photon" : "BlueBubbles", typed.replace(/^photon /i, ""));
  }
}

for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => finish(0));
await demo().then(
  () => finish(0),
  (error: unknown) => {
    console.error(error);
    return finish(1);
  },
);
