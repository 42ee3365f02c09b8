import { spawnSync } from "node:child_process";
import { chmodSync, cpSync, rmSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";

const tsc = join(dirname(createRequire(import.meta.url).resolve("typescript/package.json")), "bin", "tsc");

rmSync("dist", { recursive: true, force: true });
for (const project of ["src/admin/console", "."]) {
  const { status } = spawnSync(process.execPath, [tsc, "-p", project], { stdio: "inherit" });
  if (status !== 0) process.exit(status ?? 1);
}
for (const file of ["index.html", "console.css"]) cpSync(`src/admin/console/${file}`, `dist/src/admin/console/${file}`);
chmodSync("dist/src/main.js", 0o755);
