import { create, toBinary } from "@bufbuild/protobuf";
import { Code, ConnectError } from "@connectrpc/connect";
import { createGrpcTransport, createGrpcWebTransport, Http2SessionManager } from "@connectrpc/connect-node";
import { neverConnected } from "../support/errors.js";
import { limits } from "../support/limits.js";
import { SECOND } from "../support/time.js";
import { guardedLookup } from "../support/url-guard.js";
import { type FailureKind, TalonError } from "./failure.js";
import type { Endpoint, Transport } from "./transport.js";

const KINDS: Partial<Record<Code, FailureKind>> = {
  [Code.Unauthenticated]: "callback_key_refused",
  [Code.PermissionDenied]: "callback_key_refused",
  [Code.NotFound]: "talon_not_ready",
  [Code.FailedPrecondition]: "talon_not_ready",
  [Code.InvalidArgument]: "talon_refused",
  [Code.OutOfRange]: "talon_refused",
  [Code.Unimplemented]: "talon_unsupported",
  [Code.Unavailable]: "talon_unreachable",
};

export function grpcTransport(name: "grpc" | "grpc-web", endpoint: Endpoint): Transport {
  // Talon serves its methods at the root, whatever the callback URL says.
  const baseUrl = endpoint.url.replace(/(\/v1\/connectors)?\/*$/, "");
  const common = { baseUrl, acceptCompression: [], readMaxBytes: limits.fileBytes + 65_536 };
  const nodeOptions = { lookup: guardedLookup() };
  const sessionManager = new Http2SessionManager(baseUrl, { pingIntervalMs: 30 * SECOND }, nodeOptions);
  const transport =
    name === "grpc"
      ? createGrpcTransport({ ...common, sessionManager })
      : createGrpcWebTransport({ ...common, httpVersion: "1.1", nodeOptions });

  return {
    async call(method, init, timeoutMs) {
      const request = create(method.input, init);
      const headers = endpoint.headersFor(toBinary(method.input, request));
      try {
        return (await transport.unary(method, undefined, timeoutMs, headers, request as typeof init)).message;
      } catch (error) {
        throw failureOf(ConnectError.from(error));
      }
    },
    close: () => sessionManager.abort(),
  };
}

function failureOf(error: ConnectError): TalonError {
  const kind = KINDS[error.code];
  if (!error.metadata.has("grpc-status")) {
    const known = kind === "callback_key_refused" || kind === "talon_unsupported";
    return new TalonError(
      known ? kind : "talon_unreachable",
      error.message,
      neverConnected(error) ? "nothing" : "other",
    );
  }
  const wedged = error.code === Code.Aborted && /timed out waiting for connector session/.test(error.rawMessage);
  return new TalonError(wedged ? "talon_wedged" : (kind ?? "talon_error"), error.message);
}
