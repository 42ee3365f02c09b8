import { type ChildProcess, spawn } from "node:child_process";
import { chownSync, existsSync, mkdtempSync, readdirSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import pg from "pg";
import { freePort, until } from "./net.js";
import { end, exec, findProgram, installFromConda } from "./programs.js";

const DEBIAN = "/usr/lib/postgresql";
/** PostgreSQL will not run as root. */
const USER = process.getuid?.() === 0 ? { uid: 65_534, gid: 65_534 } : undefined;

/** The folder of PostgreSQL's programs, fetched if there is none. */
export async function findPostgres(): Promise<string> {
  const debian = existsSync(DEBIAN) ? readdirSync(DEBIAN).map((version) => join(DEBIAN, version, "bin")) : [];
  const initdb = findProgram(["initdb"], debian);
  return initdb ? dirname(initdb) : join(await installFromConda("postgres", "postgresql"), "bin");
}

/** A real PostgreSQL in a temporary folder. */
export class Postgres {
  private readonly folder = mkdtempSync(join(tmpdir(), "talon-imessage-pg-"));
  private child: ChildProcess | undefined;
  private databases = 0;

  private constructor(
    private readonly bin: string,
    private readonly port: number,
  ) {}

  static async launch(): Promise<Postgres> {
    const postgres = new Postgres(await findPostgres(), await freePort());
    if (USER) chownSync(postgres.folder, USER.uid, USER.gid);
    const args = ["-D", postgres.folder, "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync"];
    await exec(join(postgres.bin, "initdb"), args, { ...USER, cwd: postgres.folder });
    await postgres.start();
    return postgres;
  }

  /** Gives the URL of a new, empty database. */
  async createDatabase(): Promise<string> {
    const name = `test${++this.databases}`;
    await this.run(`create database ${name}`);
    return this.urlOf(name);
  }

  async start(): Promise<void> {
    const args = ["-D", this.folder, "-p", String(this.port), "-h", "127.0.0.1", "-k", ""];
    this.child = spawn(join(this.bin, "postgres"), args, { ...USER, cwd: this.folder, stdio: "ignore" });
    await until("PostgreSQL", () => this.run("select 1"));
  }

  /** Cuts every connection. */
  stop(): Promise<void> {
    return end(this.child, "SIGINT");
  }

  async destroy(): Promise<void> {
    await end(this.child, "SIGQUIT");
    rmSync(this.folder, { recursive: true, force: true });
  }

  private urlOf(database: string): string {
    return `postgres://postgres@127.0.0.1:${this.port}/${database}`;
  }

  private async run(sql: string): Promise<unknown> {
    const client = new pg.Client(this.urlOf("postgres"));
    await client.connect();
    return client.query(sql).finally(() => client.end());
  }
}
