import { setMaxListeners } from "node:events";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import type { FastifyInstance } from "fastify";
import { Directory } from "../accounts/directory.js";
import { Enrolment } from "../accounts/enrol.js";
import { findKey, generateKey, KEY_FILES } from "../config/keys.js";
import { type Config, localUrl } from "../config/load.js";
import { Monitor } from "../monitor/monitor.js";
import { Acceptor } from "../outbound/accept.js";
import { RESTORED_AT, readMeta, writeMeta } from "../store/meta.js";
import { openStore, type Store } from "../store/store.js";
import { Sealer } from "../support/crypto.js";
import { messageOf, systemCodeOf, UserError } from "../support/errors.js";
import type { Logger } from "../support/log.js";
import { atMost, DAY, defaultTimings, SECOND, type Timings } from "../support/time.js";
import { Gatekeeper } from "./auth.js";
import { startHousekeeping } from "./housekeeping.js";
import { buildServer } from "./server.js";
import { Supervisor } from "./supervisor.js";

export interface Runtime {
  url: string;
  store: Store;
  /** Stops taking work, and gives calls in flight a bounded time to finish. */
  stop(): Promise<void>;
}

/** Opens the store, serves, and starts working the accounts. */
export async function startRuntime(config: Config, log: Logger, timings: Timings = defaultTimings): Promise<Runtime> {
  // Every waiting chat listens for the stop, which is no leak.
  setMaxListeners(0);
  const store = await openStore(config);
  if (store.upgraded) log.info({ ...store.upgraded, to: store.format }, "the store was upgraded");
  try {
    return await serve({ config, store, timings, monitor: new Monitor(log, config.alertUrl, timings) });
  } catch (error) {
    await store.close();
    throw error;
  }
}

async function serve({
  config,
  store,
  timings,
  monitor,
}: {
  config: Config;
  store: Store;
  timings: Timings;
  monitor: Monitor;
}): Promise<Runtime> {
  const directory = new Directory(config, store, new Sealer(await secretKeyFor(config, store)));
  // Opens every sealed record, so that a wrong key stops us before anything is changed.
  await directory.refresh();
  const stopping = new AbortController();
  const spoolDir = join(config.dataDir, "spool");
  let supervisor: Supervisor | undefined;
  const app = buildServer({
    connectionOf: (binding) => supervisor?.connectionOf(binding),
    spoolDir,
    timings,
    directory,
    monitor,
    acceptor: new Acceptor(directory),
    enrolment: new Enrolment(directory, { monitor, timings, stopping: stopping.signal }),
    gatekeeper: new Gatekeeper(
      config.tenants,
      (await findKey(config, "adminToken")) ?? (await generateKey(config, "adminToken")),
    ),
    isReady: readiness(store),
  });
  if ((await readMeta(store.journal.sql, RESTORED_AT)) === "")
    await store.journal.write((tx) => writeMeta(tx, RESTORED_AT, String(Date.now())));
  for (const [account, count] of await directory.bindConfigAccounts())
    monitor.deadLetters(account, { reason: "owner_changed", count });
  await directory.changed();
  const url = await listen(app, config.listen);

  if (store.shared && !config.adminToken)
    monitor.log.warn("adminToken is not set, so each replica has its own. Set one, and it opens them all.");

  const { journal } = store;
  const files = {
    journal,
    spoolDir,
    publicUrl: config.publicUrl ?? url,
    linkLifetimeMs: config.retentionDays * DAY,
  };
  supervisor = new Supervisor({ directory, monitor, timings, files });
  supervisor.start();
  const housekeeping = startHousekeeping({ directory, monitor, timings, files });
  monitor.log.info(
    { url, console: `${url}/console`, accounts: directory.accounts().length },
    "talon-imessage is listening",
  );

  return {
    url,
    store,
    async stop() {
      stopping.abort();
      await Promise.all([atMost(timings.drainMs, Promise.all([app.close(), housekeeping.stop()])), supervisor?.stop()]);
      app.server.closeAllConnections();
      directory.close();
      await atMost(2 * SECOND, Promise.all([monitor.stop(), store.close()]));
    },
  };
}

async function secretKeyFor(config: Config, store: Store): Promise<string> {
  const key = await findKey(config, "secretKey");
  if (key) return key;
  const { registrations, accounts } = await store.registry.read();
  if (Object.keys({ ...registrations, ...accounts }).length === 0) return generateKey(config, "secretKey");
  throw new UserError(
    `The store holds sealed credentials, but secretKey is not set and ${join(config.dataDir, KEY_FILES.secretKey)} is missing.`,
  );
}

/** Ready means that a write succeeds. The route is open to anyone, so a good answer is reused for a second. */
function readiness({ journal }: Store): () => Promise<boolean> {
  let probe: Promise<boolean> | undefined;
  let provenAt = 0;
  return async () => {
    if (!journal.isFailing && Date.now() - provenAt < SECOND) return true;
    probe ??= journal.canWrite().finally(() => {
      probe = undefined;
    });
    const ready = await probe;
    if (ready) provenAt = Date.now();
    return ready;
  };
}

async function listen(app: FastifyInstance, { host, port }: Config["listen"]): Promise<string> {
  try {
    await app.listen({ host, port });
  } catch (error) {
    const cause = systemCodeOf(error) === "EADDRINUSE" ? "the port is already in use" : messageOf(error);
    throw new UserError(
      `Cannot listen on ${host}:${port}: ${cause}. Stop what is using it, or change \`listen\` in the config.`,
    );
  }
  return localUrl({ host, port: (app.server.address() as AddressInfo).port });
}
