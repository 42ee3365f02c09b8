/** How requests are read and refused. Every answer, a failure too, is JSON. */
import { type DescMessage, fromJson, type JsonValue, type MessageShape } from "@bufbuild/protobuf";
import type { FastifyError, FastifyReply, FastifyRequest } from "fastify";
import { isMapping } from "../config/issues.js";
import { messageOf } from "../support/errors.js";
import { limits } from "../support/limits.js";
import type { Logger } from "../support/log.js";
import { shorten } from "../support/text.js";

export class HttpError extends Error {
  constructor(
    readonly status: number,
    readonly code: string,
    detail: string,
  ) {
    super(detail);
  }
}

export function malformed(detail: string): HttpError {
  return new HttpError(400, "malformed_request", detail);
}

export function rawBody(request: FastifyRequest): Buffer {
  return Buffer.isBuffer(request.body) ? request.body : Buffer.alloc(0);
}

export function jsonBody(request: FastifyRequest): Record<string, unknown> {
  let body: unknown;
  try {
    body = JSON.parse(rawBody(request).toString());
  } catch {
    throw malformed("The body is not valid JSON.");
  }
  if (!isMapping(body)) throw malformed("The body must be a JSON object.");
  if (isDeeperThan(body, limits.jsonDepth))
    throw malformed(`The body is nested deeper than ${limits.jsonDepth} levels.`);
  return body;
}

function isDeeperThan(value: unknown, levels: number): boolean {
  if (typeof value !== "object" || value === null) return false;
  return levels === 0 || Object.values(value).some((item) => isDeeperThan(item, levels - 1));
}

export function protoBody<Schema extends DescMessage>(request: FastifyRequest, schema: Schema): MessageShape<Schema> {
  const body = jsonBody(request);
  try {
    return fromJson(schema, body as JsonValue, { ignoreUnknownFields: true });
  } catch (error) {
    throw malformed(shorten(messageOf(error), 300));
  }
}

/** Ids become keys and labels, so they must be short and printable. */
export function checkIds(required: Record<string, string>, optional: Record<string, string> = {}): void {
  for (const [name, value] of Object.entries({ ...required, ...optional })) {
    if (name in required && !value.trim()) throw malformed(`${name} is required.`);
    if (value.length > limits.idLength) throw malformed(`${name} is longer than ${limits.idLength} characters.`);
    if (/\p{Cc}/u.test(value)) throw malformed(`${name} holds a control character.`);
  }
}

export function errorHandler(log: Logger) {
  return (error: FastifyError | HttpError, request: FastifyRequest, reply: FastifyReply): FastifyReply => {
    const { status, code, message } = error instanceof HttpError ? error : classify(error);
    if (status >= 500) log.error({ route: request.routeOptions.url, error: messageOf(error) }, "a request failed");
    if (status === 429) reply.header("retry-after", "60");
    // In the shape of a delivery's answer, because Talon parses that whatever the status.
    const disposition = status < 500 ? "rejected" : "";
    return reply.status(status).send({ accepted: false, disposition, error: `${code}: ${message}`, code });
  };
}

function classify({ statusCode = 500, message }: FastifyError): HttpError {
  if (statusCode === 413) return new HttpError(413, "body_too_large", `The body is over ${limits.bodyBytes} bytes.`);
  if (statusCode < 500) return malformed(message);
  return new HttpError(503, "unavailable", "The request could not be stored. Try it again.");
}
