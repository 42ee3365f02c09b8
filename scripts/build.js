import { spawnSync } from "node:child_process";
import { chmodSync, rmSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { build } from "esbuild";

const tsc = join(dirname(createRequire(import.meta.url).resolve("typescript/package.json")), "bin", "tsc");
rmSync("dist", { recursive: true, force: true });
const { status } = spawnSync(process.execPath, [tsc], { stdio: "inherit" });
if (status !== 0) process.exit(status ?? 1);
chmodSync("dist/src/main.js", 0o755);

await build({
  entryPoints: ["main.tsx", "console.css", "index.html"].map((name) => `src/console/${name}`),
  outdir: "dist/src/console",
  loader: { ".html": "copy" },
  bundle: true,
  minify: true,
  format: "esm",
});
