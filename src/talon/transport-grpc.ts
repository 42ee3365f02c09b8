import { type ClientHttp2Stream, constants, type IncomingHttpHeaders } from "node:http2";
import { create, fromBinary, toBinary } from "@bufbuild/protobuf";
import { Code, ConnectError } from "@connectrpc/connect";
import { encodeEnvelope } from "@connectrpc/connect/protocol";
import { codeFromHttpStatus, contentTypeProto, findTrailerError } from "@connectrpc/connect/protocol-grpc";
import { createGrpcWebTransport, Http2SessionManager } from "@connectrpc/connect-node";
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

const FRAME_HEADER_BYTES = 5;
const LARGEST_ANSWER = limits.fileBytes + 65_536;

/** Talon serves its methods at the root, whatever the callback URL says. */
function baseUrlOf({ url }: Endpoint): string {
  return url.replace(/(\/v1\/connectors)?\/*$/, "");
}

export function grpcWebTransport(endpoint: Endpoint): Transport {
  const transport = createGrpcWebTransport({
    baseUrl: baseUrlOf(endpoint),
    httpVersion: "1.1",
    nodeOptions: { lookup: guardedLookup() },
    acceptCompression: [],
    readMaxBytes: LARGEST_ANSWER,
  });
  return {
    async call(method, init, timeoutMs) {
      const headers = endpoint.headersFor(toBinary(method.input, create(method.input, init)));
      try {
        return (await transport.unary(method, undefined, timeoutMs, headers, init)).message;
      } catch (error) {
        throw failureOf(ConnectError.from(error));
      }
    },
    close() {},
  };
}

/**
 * connect-node keeps the connection and judges the answer, but the one frame of a call is written
 * here: its general client, built for streams, took a third of all the time that a message costs.
 */
export function grpcTransport(endpoint: Endpoint): Transport {
  const baseUrl = baseUrlOf(endpoint);
  const prefix = new URL(baseUrl).pathname.replace(/\/$/, "");
  const sessions = new Http2SessionManager(baseUrl, { pingIntervalMs: 30 * SECOND }, { lookup: guardedLookup() });
  return {
    async call(method, init, timeoutMs) {
      const request = toBinary(method.input, create(method.input, init));
      const headers = { "content-type": contentTypeProto, te: "trailers", ...endpoint.headersFor(request) };
      const path = `${prefix}/${method.parent.typeName}/${method.name}`;
      try {
        const answer = await exchange(sessions, { path, headers, frame: encodeEnvelope(0, request), timeoutMs });
        return fromBinary(method.output, messageIn(answer));
      } catch (error) {
        throw failureOf(ConnectError.from(error));
      }
    },
    close: () => sessions.abort(),
  };
}

interface Answer {
  /** With the trailers. */
  headers: IncomingHttpHeaders;
  body: Buffer;
}

function exchange(
  sessions: Http2SessionManager,
  call: { path: string; headers: Record<string, string>; frame: Uint8Array; timeoutMs: number },
): Promise<Answer> {
  return new Promise((resolve, reject) => {
    let stream: ClientHttp2Stream | undefined;
    let failed = false;
    const fail = (error: unknown): void => {
      failed = true;
      clearTimeout(deadline);
      stream?.close(constants.NGHTTP2_CANCEL);
      reject(error);
    };
    const deadline = setTimeout(() => fail(new Error(`no answer in ${call.timeoutMs / SECOND} s`)), call.timeoutMs);
    const answer: Answer["headers"] = {};
    const chunks: Buffer[] = [];
    let bytes = 0;

    sessions.request("POST", call.path, call.headers, {}).then((opened) => {
      stream = opened.on("error", fail);
      if (failed) return opened.close(constants.NGHTTP2_CANCEL);
      opened.on("response", (headers) => Object.assign(answer, headers));
      opened.on("trailers", (trailers) => Object.assign(answer, trailers));
      opened.on("data", (chunk: Buffer) => {
        sessions.notifyResponseByteRead(opened);
        bytes += chunk.length;
        if (bytes > LARGEST_ANSWER) fail(new Error("the answer is too large"));
        else chunks.push(chunk);
      });
      const finish = (): void => {
        clearTimeout(deadline);
        resolve({ headers: answer, body: Buffer.concat(chunks) });
      };
      opened.on("end", finish).on("close", finish).end(call.frame);
    }, fail);
  });
}

function messageIn({ headers, body }: Answer): Uint8Array {
  if (headers["grpc-status"] !== "0") {
    const named = Object.entries(headers).filter(([name]) => !name.startsWith(":"));
    const metadata = new Headers(named.map(([name, value]) => [name, String(value)]));
    const status = Number(headers[":status"] ?? 0);
    const cause = status === 0 || status === 200 ? "the call ended with no gRPC status" : `HTTP ${status}`;
    throw findTrailerError(metadata) ?? new ConnectError(cause, codeFromHttpStatus(status));
  }
  const isOneFrame =
    body.length >= FRAME_HEADER_BYTES && body[0] === 0 && body.readUInt32BE(1) === body.length - FRAME_HEADER_BYTES;
  if (!isOneFrame) throw new ConnectError("the answer holds no message", Code.Unimplemented);
  return body.subarray(FRAME_HEADER_BYTES);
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
