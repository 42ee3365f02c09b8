import { chmodSync, existsSync, mkdirSync } from "node:fs";
import { join } from "node:path";
import { CACHE, exec, installFromConda } from "../programs.js";

const VERSION = "0.2.11";
const GLIBC = "2.39";

/**
 * The command that runs the real Talon, fetching what it needs into the cache. It is no dependency,
 * because it is built for few platforms and is large. Throws, with the cause, where it cannot run.
 */
export async function installTalon(): Promise<string[]> {
  const binary = process.env.TALON_NODE_PATH ?? (await download());
  if (!existsSync(binary)) throw new Error(`${binary} does not exist`);
  const { glibcVersionRuntime: glibc } = (process.report.getReport() as { header: { glibcVersionRuntime?: string } })
    .header;
  if (process.platform !== "linux" || (glibc && glibc.localeCompare(GLIBC, "en", { numeric: true }) >= 0))
    return [binary];
  const libraries = join(
    await installFromConda("glibc", `sysroot_linux-64=${GLIBC}`),
    "x86_64-conda-linux-gnu/sysroot/lib64",
  );
  return [join(libraries, "ld-linux-x86-64.so.2"), "--library-path", libraries, binary];
}

async function download(): Promise<string> {
  const name = `@impalasys/talon-node-${process.platform}-${process.arch}`;
  const prefix = join(CACHE, `talon-${VERSION}`);
  const binary = join(prefix, "node_modules", name, "bin/talon-node");
  if (existsSync(binary)) return binary;
  mkdirSync(prefix, { recursive: true });
  await exec("npm", ["install", "--prefix", prefix, "--no-save", "--ignore-scripts", `${name}@${VERSION}`]).catch(
    () => {
      throw new Error(`${name}@${VERSION} could not be fetched; TALON_NODE_PATH can name a talon-node binary`);
    },
  );
  chmodSync(binary, 0o755);
  return binary;
}
