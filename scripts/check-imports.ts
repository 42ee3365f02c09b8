/** Fails when an import runs the wrong way, or the core names a provider. */
import { readdirSync, readFileSync } from "node:fs";
import { dirname, join, relative } from "node:path";

/** The folders of src, lowest first. Each may import its own files and those of earlier rows. */
const LAYERS = [
  ["gen", "support"],
  ["provider", "client"],
  ["config", "text"],
  ["store", "media", "testing"],
  ["talon", "events", "policy"],
  ["monitor"],
  ["accounts"],
  ["conversations"],
  ["operations"],
  ["text-commands", "tool-servers"],
  ["inbound", "outbound"],
  ["turns"],
  ["admin", "tools", "embedded"],
  ["host"],
  ["cli"],
  ["main.ts", "index.ts"],
];
const PLUGIN_CONTRACT = "src/provider/index.js";

const providers = readdirSync("plugins", { withFileTypes: true })
  .filter((entry) => entry.isDirectory())
  .map(({ name }) => name);
const folderOf = (path: string): string => path.split("/").slice(0, 2).join("/");
const layerOf = (path: string): number => LAYERS.findIndex((names) => names.includes(path.split("/")[1] ?? ""));

function isAllowed(file: string, target: string): boolean {
  if (folderOf(file) === folderOf(target)) return true;
  // It is a client of the admin API, and of nothing else.
  if (file.startsWith("src/console/"))
    return target.startsWith("src/gen/talon_imessage/") || target.startsWith("src/client/");
  if (file.startsWith("plugins/")) return target === PLUGIN_CONTRACT || file === "plugins/index.ts";
  if (!target.startsWith("src/"))
    return ["src/main.ts", "src/index.ts"].includes(file) && target === "plugins/index.js";
  return layerOf(target) >= 0 && layerOf(target) < layerOf(file);
}

const faults: string[] = [];
for (const root of ["src", "plugins"]) {
  for (const name of readdirSync(root, { recursive: true, encoding: "utf8" }).filter((each) =>
    /\.(tsx?|html)$/.test(each),
  )) {
    const file = join(root, name);
    const source = readFileSync(file, "utf8");
    for (const [, specifier = ""] of source.matchAll(/(?:from |import ?\(?)"(\.[^"]+)"/g)) {
      const target = relative(".", join(dirname(file), specifier));
      if (!isAllowed(file, target)) faults.push(`${file} may not import ${target}`);
    }
    const named = root === "src" && providers.find((provider) => source.toLowerCase().includes(provider));
    if (named) faults.push(`${file} names the provider ${named}`);
  }
}
for (const fault of faults) console.error(fault);
process.exitCode = faults.length > 0 ? 1 : 0;
