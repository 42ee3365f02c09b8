import { type AdvancedIMessage, createClient } from "@photon-ai/advanced-imessage/grpc";
import { ProviderError } from "../../src/provider/index.js";
import { GRPC, grpcCodeOf, LINE_GONE } from "./errors.js";
import type { Settings } from "./settings.js";
import { type Inventory, SHARED_LINE, Tokens } from "./tokens.js";

const CALL_TIMEOUT_MS = 30_000;
const UPLOAD_TIMEOUT_MS = 5 * 60_000;

export interface Line {
  sdk: AdvancedIMessage;
  instance: string;
  /** Names the line's log. Sequence numbers mean nothing in another. */
  log: string;
}

/** A DM's GUID does not say which of our numbers it is with, so on a dedicated line the conversation id does. */
export function chatIdOf(line: string, chatGuid: string): string {
  return line === SHARED_LINE ? chatGuid : `${line}|${chatGuid}`;
}

export function parseChatId(chatId: string): { line: string; chatGuid: string } {
  const [, line = SHARED_LINE, chatGuid = chatId] = /^([^|;]+)\|(.*)$/s.exec(chatId) ?? [];
  return { line, chatGuid };
}

/** Photon's SDK, with one client for each line and a token that stays fresh. */
export class Client {
  readonly tokens: Tokens;
  private readonly sdks = new Map<string, AdvancedIMessage>();
  private closed = false;

  constructor(
    private readonly settings: Settings,
    onMint: (inventory: Inventory) => void,
  ) {
    this.tokens = new Tokens(settings, (inventory) => {
      const instances = new Set([...inventory.grants.values()].map(({ instance }) => instance));
      for (const instance of this.sdks.keys()) if (!instances.has(instance)) this.drop(instance);
      onMint(inventory);
    });
  }

  /** A call that was refused for its token did nothing, so it is made once more with a new one. */
  async call<Result>(line: string, action: (line: Line) => Promise<Result>): Promise<Result> {
    const inventory = await this.tokens.current();
    try {
      return await action(this.line(line, inventory));
    } catch (error) {
      if (grpcCodeOf(error) !== GRPC.unauthenticated) throw error;
      return action(this.line(line, await this.tokens.replace(inventory)));
    }
  }

  /** The SDK has one deadline for all calls, and an upload needs a longer one. */
  upload(line: string, file: { fileName: string; data: Uint8Array }): Promise<string> {
    return this.call(line, async ({ instance }) => {
      const sdk = this.create(instance, UPLOAD_TIMEOUT_MS);
      return (await sdk.attachments.upload(file).finally(() => sdk.close())).attachment.guid;
    });
  }

  close(): void {
    this.closed = true;
    for (const instance of this.sdks.keys()) this.drop(instance);
  }

  private line(name: string, { grants }: Inventory): Line {
    const instance = grants.get(name)?.instance;
    if (!instance || this.closed)
      throw new ProviderError(this.closed ? { reason: "closed", detail: "The connection is closed." } : LINE_GONE);
    const sdk = this.sdks.get(instance) ?? this.create(instance, CALL_TIMEOUT_MS);
    this.sdks.set(instance, sdk);
    return { sdk, instance, log: instance === SHARED_LINE ? this.settings.projectId : instance };
  }

  private create(instance: string, timeout: number): AdvancedIMessage {
    const { grpcAddress, tls } = this.settings;
    return createClient({
      address:
        grpcAddress ??
        (instance === SHARED_LINE ? "imessage.spectrum.photon.codes:443" : `${instance}.imsg.photon.codes:443`),
      tls,
      timeout,
      token: async () =>
        [...(this.tokens.latest?.grants.values() ?? [])].find((grant) => grant.instance === instance)?.token ?? "",
      // By default gRPC waits up to two minutes before it looks whether an outage has ended.
      channelOptions: { "grpc.initial_reconnect_backoff_ms": 250, "grpc.max_reconnect_backoff_ms": 3000 },
    });
  }

  private drop(instance: string): void {
    this.sdks
      .get(instance)
      ?.close()
      .catch(() => {});
    this.sdks.delete(instance);
  }
}
