import { type ChildProcess, spawn } from "node:child_process";
import { createPrivateKey, createPublicKey, generateKeyPairSync } from "node:crypto";
import { existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { type DescService, fromJson } from "@bufbuild/protobuf";
import { createClient, type Interceptor } from "@connectrpc/connect";
import { createGrpcTransport } from "@connectrpc/connect-node";
import { calculateJwkThumbprint, SignJWT } from "jose";
import { ResourceManifestSchema } from "../../src/gen/talon/resources/resources_pb.js";
import { NamespaceService, ResourceService } from "../../src/gen/talon/v1/resources_pb.js";
import { SessionService } from "../../src/gen/talon/v1/sessions_pb.js";
import { API_KEY, NAMESPACE } from "../host.js";
import { freePort, type Listener, networkPathTo, until } from "../net.js";
import { end } from "../programs.js";
import { installTalon } from "./install.js";
import { EchoModel } from "./model.js";

export const AGENT = "assistant";

interface Manifest {
  kind: string;
  metadata: { namespace: string; name: string };
  spec: object;
}

/** An OpenAI-style model. */
export interface Provider {
  base_url: string;
  model: string;
  api_key: string;
}

/** The released Talon binary, with an agent whose model echoes. */
export class RealTalon {
  token = "";
  log = "";
  private provider: Provider | undefined;
  private child: ChildProcess | undefined;

  private constructor(
    private readonly command: string[],
    private readonly port: number,
    private readonly folder: string,
    readonly model: EchoModel,
    /** Where there is one, the connector's calls go through it. */
    readonly path: Listener | undefined,
  ) {}

  /** A `folder` that has been used before is gone on with. */
  static async launch({
    cuttable = false,
    ...options
  }: {
    cuttable?: boolean;
    folder?: string;
    port?: number;
    provider?: Provider;
  } = {}): Promise<RealTalon> {
    const { folder = mkdtempSync(join(tmpdir(), "talon-")), port = await freePort(), provider } = options;
    const path = cuttable ? await networkPathTo(port) : undefined;
    const talon = new RealTalon(await installTalon(), port, folder, await EchoModel.launch(), path);
    talon.provider = provider;
    const isNew = !existsSync(talon.keyFile);
    if (isNew)
      writeFileSync(
        talon.keyFile,
        generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({ type: "pkcs8", format: "pem" }),
        { mode: 0o600 },
      );
    const key = createPrivateKey(readFileSync(talon.keyFile));
    talon.token = await new SignJWT({ iss: "https://talon.impala.systems", aud: "talon.impala.systems", sub: "admin" })
      .setProtectedHeader({ alg: "RS256", kid: await calculateJwkThumbprint(createPublicKey(key)) })
      .setExpirationTime("1d")
      .sign(key);
    await talon.start();
    if (isNew) await talon.addNamespace(NAMESPACE);
    return talon;
  }

  private get keyFile(): string {
    return join(this.folder, "signing-key.pem");
  }

  get url(): string {
    return `http://127.0.0.1:${this.port}`;
  }

  client<Service extends DescService>(service: Service) {
    const authorise: Interceptor = (next) => (request) => {
      request.header.set("authorization", `Bearer ${this.token}`);
      return next(request);
    };
    return createClient(
      service,
      createGrpcTransport({ baseUrl: this.url, interceptors: [authorise], idleConnectionTimeoutMs: 500 }),
    );
  }

  async start(): Promise<void> {
    const config = {
      control_plane: {
        database: { driver: "sqlite", data_dir: this.folder },
        message_broker: { driver: "local_socket" },
      },
      providers: {
        main: { type: "openai_compatible", base_url: this.model.url, model: "echo", api_key: "none", ...this.provider },
      },
      default_provider: "main",
    };
    writeFileSync(join(this.folder, "config.json"), JSON.stringify(config));
    const env = {
      HOME: this.folder,
      RUST_LOG: "warn",
      GRPC_ADDR: `127.0.0.1:${this.port}`,
      TALON_GATEWAY_BASE_URL: this.path?.url ?? this.url,
      TALON_CONFIG_PATH: join(this.folder, "config.json"),
      TALON_JWT_PRIVATE_KEY_PEM: readFileSync(this.keyFile, "utf8"),
      TALON_IMESSAGE_API_KEY: API_KEY,
    };
    const [program = "", ...args] = this.command;
    this.child = spawn(program, args, { cwd: this.folder, env });
    for (const stream of [this.child.stdout, this.child.stderr]) {
      stream?.on("data", (chunk) => {
        this.log = (this.log + chunk).slice(-100_000);
      });
    }
    await until("Talon", async () => (await fetch(`${this.url}/.well-known/jwks.json`)).ok);
  }

  stop(): Promise<void> {
    return end(this.child, "SIGKILL");
  }

  async destroy(): Promise<void> {
    await Promise.all([this.stop(), this.model.stop(), this.path?.stop()]);
    rmSync(this.folder, { recursive: true, force: true });
  }

  /** Makes a namespace with the agent in it. */
  async addNamespace(namespace: string): Promise<void> {
    await this.client(NamespaceService).create({ name: namespace, recursive: true });
    await this.addAgent(namespace, AGENT);
  }

  /** Gives the agent other instructions, and keeps its tools and its Sessions. */
  async instruct(systemPrompt: string): Promise<void> {
    const resources = this.client(ResourceService);
    const { resource } = await resources.get({ ns: NAMESPACE, kind: "Agent", name: AGENT });
    const { apiVersion, kind, metadata, spec } = resource ?? {};
    if (spec?.kind.case !== "agent") throw new Error(`Talon has no agent ${AGENT}.`);
    spec.kind.value.systemPrompt = systemPrompt;
    await resources.create({ ns: NAMESPACE, manifest: { apiVersion, kind, metadata, spec } });
  }

  addAgent(
    namespace: string,
    name: string,
    model = { provider: "main", name: this.provider?.model ?? "echo" },
  ): Promise<void> {
    const modelPolicy = {
      profiles: [{ name: "default", model }],
    };
    return this.apply({
      kind: "Agent",
      metadata: { namespace, name },
      spec: { modelPolicy, systemPrompt: `You are ${name}. Be brief.` },
    });
  }

  /** Applies a manifest in its YAML shape, and waits for a class or a Connector to be Ready. */
  async apply({ kind, metadata, spec }: Manifest): Promise<void> {
    const resources = this.client(ResourceService);
    const manifest = {
      apiVersion: "talon.impalasys.com/v1",
      kind,
      metadata,
      spec: { [kind.replace(/^./, (first) => first.toLowerCase())]: spec },
    };
    await resources.create({
      ns: metadata.namespace,
      manifest: fromJson(ResourceManifestSchema, JSON.parse(JSON.stringify(manifest))),
    });
    if (!kind.startsWith("Connector")) return;
    await until(`${kind} ${metadata.name} to be Ready`, async () => {
      const { resource } = await resources.get({ ns: metadata.namespace, kind, name: metadata.name });
      const progress = resource?.status?.kind.value;
      if (progress?.phase === "Error") throw new Error(progress.conditions.map(({ message }) => message).join());
      return progress?.phase === "Ready" && progress.observedGeneration === resource?.metadata?.generation;
    });
  }

  async sessions(agent = AGENT, ns = NAMESPACE) {
    return (await this.client(SessionService).list({ ns, agent })).sessions;
  }

  /** A Session's whole transcript, oldest first. */
  async transcript(sessionId: string, agent = AGENT, ns = NAMESPACE) {
    const sessions = this.client(SessionService);
    const messages = [];
    for (let beforeMessageId: string | undefined, more = true; more; ) {
      const page = await sessions.listMessages({ ns, agent, sessionId, pageSize: 200, beforeMessageId });
      messages.unshift(...page.items.flatMap(({ message }) => message ?? []));
      [beforeMessageId, more] = [page.nextBeforeMessageId, page.hasMore];
    }
    return messages;
  }
}
