import { spawnSync } from "node:child_process";
import { chmodSync, cpSync, rmSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { build } from "esbuild";

const folderOf = (name) => dirname(createRequire(import.meta.url).resolve(`${name}/package.json`));
const tsc = join(folderOf("typescript"), "bin", "tsc");
rmSync("dist", { recursive: true, force: true });
const { status } = spawnSync(process.execPath, [tsc], { stdio: "inherit" });
if (status !== 0) process.exit(status ?? 1);
chmodSync("dist/src/main.js", 0o755);

// These tables are all that is needed of a package of 35 MB.
cpSync(join(folderOf("pdfjs-dist"), "cmaps"), "dist/src/media/cmaps", { recursive: true });

await build({
  entryPoints: ["main.tsx", "console.css", "index.html"].map((name) => `src/console/${name}`),
  outdir: "dist/src/console",
  loader: { ".html": "copy" },
  bundle: true,
  minify: true,
  format: "esm",
});
