/** The program that `isolated` starts. */
import { once } from "node:events";
import { pathToFileURL } from "node:url";
import { messageOf } from "./errors.js";
import type { Report } from "./isolate.js";

// A listener keeps the channel, and with it this process, alive until the host has the report or is gone.
process.on("disconnect", () => process.exit());
const [{ input }] = await once(process, "message");
const report: Report = await import(pathToFileURL(process.argv[2] ?? "").href)
  .then(async (job) => ({ result: await job.default(input) }))
  .catch((error: unknown) => ({ error: messageOf(error) }));
process.send?.(report);
