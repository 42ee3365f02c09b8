/** Runs in a worker thread: the HEIC decoder is WebAssembly, and blocks for seconds on a phone's photo. */
import { readFileSync } from "node:fs";
import { parentPort, workerData } from "node:worker_threads";
import convert from "heic-convert";

parentPort?.postMessage(await convert({ buffer: readFileSync(workerData as string), format: "JPEG", quality: 0.9 }));
