import type { DescMessage, DescMethodUnary, MessageInitShape, MessageShape } from "@bufbuild/protobuf";
import type { Tenant } from "../config/schema.js";
import { messageOf } from "../support/errors.js";
import { checkUrl } from "../support/url-guard.js";
import { TalonError } from "./failure.js";
import type { Registration } from "./registration.js";
import { callbackHeaders } from "./signing.js";
import type { Transport, TransportName } from "./transport.js";

/** How often a transport that worked must fail, with no word from Talon, before the others are tried. */
const FAILURES_BEFORE_SEARCH = 8;

/** The way to one registration's Talon. Every call on it is signed. */
export class TalonLink {
  private readonly transports = new Map<string, Promise<Transport>>();
  private readonly candidates: TransportName[];
  private current = 0;
  /** The callback URL for which the current transport is known to work. */
  private provenFor: string | undefined;
  private failures = 0;

  constructor(
    /** Replaced when Talon registers again. Calls in flight are left to finish. */
    public registration: Registration,
    readonly tenant: Tenant,
  ) {
    this.candidates = tenant.callbackTransport === "auto" ? ["grpc", "grpc-web", "json"] : [tenant.callbackTransport];
  }

  async call<Input extends DescMessage, Output extends DescMessage>(
    method: DescMethodUnary<Input, Output>,
    request: MessageInitShape<Input>,
    timeoutMs: number,
  ): Promise<MessageShape<Output>> {
    const tried = this.current;
    // Every Talon serves the connector's own methods, so only they tell which transport works.
    const telling = method.parent.name === "ConnectorService";
    try {
      const response = await (await this.transport(tried)).call(method, request, timeoutMs);
      if (tried === this.current) this.learnFrom(undefined);
      return response;
    } catch (error) {
      if (!(error instanceof TalonError)) throw error;
      if (telling && tried === this.current) this.learnFrom(error);
      const searching = this.candidates.length > 1 && !this.proven;
      throw searching && !telling && error.kind === "talon_unsupported"
        ? new TalonError("talon_unreachable", error.message)
        : error;
    }
  }

  close(): void {
    for (const transport of this.transports.values()) void transport.then((open) => open.close());
    this.transports.clear();
  }

  private get proven(): boolean {
    return this.provenFor === this.registration.callbackBaseUrl;
  }

  /** It is the caller's retry that tries the next transport: a fallback in here would hide that a call was cut. */
  private learnFrom(error: TalonError | undefined): void {
    const unsupported = error?.kind === "talon_unsupported";
    if (!error || (error.heardFrom === "talon" && !unsupported)) {
      this.provenFor = this.registration.callbackBaseUrl;
      this.failures = 0;
    } else if (!this.proven) {
      this.current = error.heardFrom === "nothing" ? 0 : (this.current + 1) % this.candidates.length;
    } else if (unsupported || (error.heardFrom === "other" && ++this.failures >= FAILURES_BEFORE_SEARCH)) {
      this.provenFor = undefined;
      this.current = 0;
    }
  }

  private transport(index: number): Promise<Transport> {
    const name = this.candidates[index] ?? "grpc";
    const url = this.registration.callbackBaseUrl;
    const key = `${name} ${url}`;
    let transport = this.transports.get(key);
    if (!transport) {
      try {
        // Checked at registration too, but allowedHosts may have been narrowed since.
        checkUrl(url, this.tenant.allowedHosts);
      } catch (error) {
        throw new TalonError("talon_unreachable", `The callback URL is refused: ${messageOf(error)}.`, "nothing");
      }
      const endpoint = { url, headersFor: (body: Uint8Array | string) => callbackHeaders(this.registration, body) };
      // The clients are heavy, so each is loaded when it is first needed.
      transport =
        name === "json"
          ? import("./transport-json.js").then(({ jsonTransport }) => jsonTransport(endpoint))
          : import("./transport-grpc.js").then((grpc) =>
              (name === "grpc" ? grpc.grpcTransport : grpc.grpcWebTransport)(endpoint),
            );
      this.transports.set(key, transport);
    }
    return transport;
  }
}
