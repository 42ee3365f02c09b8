import { type DestinationStream, type Logger, pino } from "pino";
import { redactedJson } from "./redact.js";

export type { Logger };

export const LOG_LEVELS = ["debug", "info", "warn", "error", "silent"] as const;

/** Readable on a terminal and JSON elsewhere. Redaction happens here, so no caller can forget it. */
export async function createLogger(level: (typeof LOG_LEVELS)[number], sink?: DestinationStream): Promise<Logger> {
  const destination = sink ?? (await standardOutput());
  return pino(
    { level, base: undefined, formatters: { level: (label) => ({ level: label }) } },
    { write: (line) => destination.write(`${redactedJson(JSON.parse(line))}\n`) },
  );
}

async function standardOutput(): Promise<DestinationStream> {
  // A full disk or a closed pipe under the log must not end the process.
  process.stdout.on("error", () => {});
  if (!process.stdout.isTTY) return process.stdout;
  const { default: pretty } = await import("pino-pretty");
  return pretty({ singleLine: true, translateTime: "SYS:HH:MM:ss", sync: true });
}
