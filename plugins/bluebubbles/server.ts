import { type Identity, type Problem, ProviderError } from "../../src/provider/index.js";
import { type Client, problemWith } from "./client.js";
import type { Settings } from "./settings.js";
import type { ServerInfo } from "./wire.js";

const FRESH_MS = 30_000;
const FIRST_MACOS_THAT_HANGS = 26;
const NO_PRIVATE_API: Problem = {
  reason: "private_api_unavailable",
  detail:
    "The Private API is off, or its helper is not connected. Texts go by AppleScript, with no typing dots, read marks or threads.",
  remedy: "Turn the Private API on in the BlueBubbles server's settings.",
};

/** What the Mac is and can do. Asking is slow, so no send waits for it. */
export class Server {
  private info: ServerInfo = {};
  private askedAt = 0;

  constructor(
    private readonly client: Client,
    private readonly settings: Settings,
  ) {}

  async identify(): Promise<Identity> {
    const { detected_imessage: login, detected_icloud: icloud, computer_id: computer } = await this.ask();
    const addresses = [login, icloud].flatMap((address) => address?.replace(/^[EP]:/i, "").toLowerCase() || []);
    if (addresses.length === 0 && !computer) throw new ProviderError(problemWith(200));
    return { id: addresses[0] ?? `computer:${computer}`, addresses, warnings: this.privateApi ? [] : [NO_PRIVATE_API] };
  }

  get privateApi(): boolean {
    if (Date.now() - this.askedAt > FRESH_MS) this.refresh();
    return Boolean(this.info.private_api && this.info.helper_connected);
  }

  get threads(): boolean {
    return (
      this.privateApi &&
      (this.settings.threadedReplies ?? Number.parseInt(this.info.os_version ?? "0", 10) < FIRST_MACOS_THAT_HANGS)
    );
  }

  helperIsGone(): void {
    this.info = { ...this.info, helper_connected: false };
  }

  refresh(): void {
    this.ask().catch(() => {});
  }

  private async ask(): Promise<ServerInfo> {
    this.askedAt = Date.now();
    this.info = (await this.client.fetch<ServerInfo | null>({ url: "/server/info" })) ?? {};
    return this.info;
  }
}
