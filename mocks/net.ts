import { createServer, type Server, type Socket } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";

const [FIRST_PORT, PORTS_PER_PROCESS, BLOCKS] = [12_000, 200, 100];
let portsGiven = 0;

/** Below the range of outgoing connections, so that nothing takes it while its server is down for a test. */
export async function freePort(): Promise<number> {
  for (let tries = 0; tries < PORTS_PER_PROCESS; tries++) {
    const port = FIRST_PORT + (process.pid % BLOCKS) * PORTS_PER_PROCESS + (portsGiven++ % PORTS_PER_PROCESS);
    const probe = createServer();
    const free = await new Promise((resolve) =>
      probe.once("error", () => resolve(false)).listen(port, "127.0.0.1", () => resolve(true)),
    );
    if (!free) continue;
    await new Promise((resolve) => probe.close(resolve));
    return port;
  }
  throw new Error("no free port");
}

/** A server that can go away, as a crashed one does, and come back on the same port. */
export class Listener {
  private readonly sockets = new Set<Socket>();

  constructor(
    private readonly server: Server,
    readonly port: number,
  ) {
    server.on("connection", (socket) => {
      this.sockets.add(socket);
      socket.on("close", () => this.sockets.delete(socket));
    });
  }

  get url(): string {
    return `http://127.0.0.1:${this.port}`;
  }

  async start(): Promise<void> {
    if (this.server.listening) return;
    await new Promise<void>((resolve, reject) => {
      this.server.once("error", reject).listen({ port: this.port, host: "127.0.0.1", backlog: 4096 }, () => {
        this.server.off("error", reject);
        resolve();
      });
    });
  }

  async stop(): Promise<void> {
    const closed = new Promise((resolve) => this.server.close(resolve));
    this.dropConnections();
    await closed;
  }

  dropConnections(): void {
    for (const socket of this.sockets) socket.destroy();
  }
}

/** Polls until the check gives something truthy. */
export async function until<Value>(
  what: string,
  check: () => Value | Promise<Value>,
  timeoutMs = 20_000,
): Promise<NonNullable<Value>> {
  let lastError: unknown;
  for (const giveUpAt = Date.now() + timeoutMs; Date.now() < giveUpAt; await sleep(15)) {
    try {
      const value = await check();
      if (value) return value;
    } catch (error) {
      lastError = error;
    }
  }
  throw new Error(`Gave up waiting for ${what}`, { cause: lastError });
}

export function never(): Promise<never> {
  return new Promise(() => {});
}
