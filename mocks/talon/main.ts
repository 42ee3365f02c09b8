/** Runs a Talon on this machine, with one agent, for someone who has none yet. */

import { mkdirSync, readFileSync } from "node:fs";
import { resolve } from "node:path";
import { Command } from "commander";
import { NAMESPACE } from "../host.js";
import { AGENT, RealTalon } from "./real.js";

const { folder, port, model, modelUrl, instructions } = new Command("npm run talon --")
  .option("--model <name>", "the model, whose key is in OPENAI_API_KEY; without one the agent echoes")
  .option("--model-url <url>", "an OpenAI-style API", "https://api.openai.com/v1")
  .option("--instructions <file>", "a text file that becomes the agent's system prompt")
  .option("--folder <path>", "where Talon keeps its data and its signing key", "talon-data")
  .option("--port <port>", "on loopback", Number, 50051)
  .parse()
  .opts();

mkdirSync(folder, { recursive: true, mode: 0o700 });
const provider = model && { model, base_url: modelUrl, api_key: process.env.OPENAI_API_KEY ?? "none" };
const systemPrompt = instructions && readFileSync(instructions, "utf8");
const talon = await RealTalon.launch({ folder: resolve(folder), port, provider });
if (systemPrompt) await talon.instruct(systemPrompt);
console.log(`Talon is at ${talon.url}, with the agent ${AGENT} in the namespace ${NAMESPACE}. Ctrl-C stops it.`);
console.log(`This root token lasts a day:\n\nexport TALON_TOKEN=${talon.token}`);
for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => talon.stop().then(() => process.exit()));
