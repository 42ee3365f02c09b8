import { Agent as HttpAgent } from "node:http";
import { Agent as HttpsAgent } from "node:https";
import axios, { AxiosHeaders, type AxiosRequestConfig } from "axios";
import { neverConnected, type Problem, ProviderError, systemCodeOf } from "../../src/provider/index.js";
import type { Settings } from "./settings.js";
import type { Envelope, WireMessage } from "./wire.js";

const TIMEOUT_MS = 20_000;
/** With a timeout, Node drops an idle connection before the server does, so that no send meets a closing one. */
const agentOptions = { keepAlive: true, timeout: 30_000 };
const CONNECTION = {
  httpAgent: new HttpAgent(agentOptions),
  httpsAgent: new HttpsAgent(agentOptions),
  // The password is in the URL, and must reach nobody but the Mac.
  maxRedirects: 0,
  proxy: false,
  validateStatus: null,
} as const;
const NEW_CONNECTION = { httpAgent: new HttpAgent(), httpsAgent: new HttpsAgent() };
/** Axios's transport alone: merging its layers of defaults took a fifth of all the time that a send costs. */
const transport = axios.getAdapter("http");

export interface Request
  extends Pick<AxiosRequestConfig, "method" | "timeout" | "signal" | "httpAgent" | "httpsAgent"> {
  url: string;
  params?: Record<string, string>;
  /** A form, or what is to be sent as JSON. */
  data?: object;
  /** Without it, the answer is read as JSON. */
  responseType?: "stream";
}

export const BAD_PASSWORD: Problem = {
  reason: "bad_credentials",
  detail: "BlueBubbles refuses the password.",
  remedy: "Use the password from the server's settings.",
  revoked: true,
};

/** No answer came. Axios's own error is not kept, because it holds the password. */
export class NoAnswerError extends ProviderError {
  readonly neverConnected: boolean;

  constructor(cause: unknown) {
    super(unreachable(systemCodeOf(cause) ?? "no answer"));
    this.neverConnected = neverConnected(cause);
  }
}

function unreachable(cause: string): Problem {
  const remedy = "Check that the Mac is awake, that BlueBubbles is running, and that `url` is right.";
  return { reason: "unreachable", detail: `The Mac cannot be reached (${cause}).`, remedy, down: true };
}

export function problemWith(status: number): Problem {
  if (status === 401) return BAD_PASSWORD;
  // A tunnel answers for a Mac that is gone.
  if (status === 502 || status === 503 || status > 504) return unreachable(`HTTP ${status}`);
  if (status >= 500)
    return {
      reason: "server_error",
      detail: `BlueBubbles answered HTTP ${status}.`,
      remedy: "Look in the server's log.",
    };
  const remedy = "Check that `url` is the BlueBubbles server itself, with the right scheme and port.";
  return {
    reason: "unexpected_answer",
    detail: `The answer (HTTP ${status}) is not one that BlueBubbles gives.`,
    remedy,
  };
}

/** A proxy, or an unknown route, answers with a page. */
function jsonOrNothing(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

export interface MessageQuery {
  where?: { statement: string; args: Record<string, unknown> };
  with?: string[];
  after?: number;
  before?: number;
  offset?: number;
  limit: number;
  /** On a new connection, which waits its turn behind any that a busy server has not yet accepted. */
  afterEarlierRequests?: boolean;
}

/** BlueBubbles' REST API. */
export class Client {
  /** The spelling that the server last took. */
  password: string;

  constructor(private readonly settings: Settings) {
    this.password = settings.password;
  }

  /** Gives whatever the server answered, and throws only NoAnswerError. */
  async request<Body>(config: Request): Promise<{ status: number; data: Body }> {
    const { password } = this;
    const answer = await this.requestWith<Body>(password, config);
    // The server keeps an all-digit password as a number, without its leading zeros.
    const typed = this.settings.password;
    const other = password === typed ? typed.replace(/^0+(?=\d+$)/, "") : typed;
    if (answer.status !== 401 || other === password) return answer;
    this.password = other;
    return this.requestWith(other, config);
  }

  private async requestWith<Body>(
    password: string,
    { url: path, params, data, ...options }: Request,
  ): Promise<{ status: number; data: Body }> {
    const query = new URLSearchParams({ ...params, password }).toString().replaceAll("+", "%20");
    const isJson = data && !(data instanceof FormData);
    const answer = await transport({
      ...CONNECTION,
      method: "GET",
      timeout: TIMEOUT_MS,
      ...options,
      url: `${this.settings.url}/api/v1${path}?${query}`,
      headers: new AxiosHeaders(isJson ? { "content-type": "application/json" } : {}),
      data: isJson ? JSON.stringify(data) : data,
    }).catch((error: unknown) => {
      throw new NoAnswerError(error);
    });
    return { status: answer.status, data: options.responseType ? answer.data : jsonOrNothing(answer.data) };
  }

  /** The `data` of a successful answer. */
  async fetch<Data>(config: Request): Promise<Data> {
    const found = await this.find<Data>(config);
    if (found === undefined) throw new ProviderError(problemWith(404));
    return found;
  }

  /** Like `fetch`, with undefined for a 404. */
  async find<Data>(config: Request): Promise<Data | undefined> {
    const { status, data: body } = await this.request<Envelope<Data> | undefined>(config);
    if (status === 404) return undefined;
    if (status !== 200 || body?.data === undefined) throw new ProviderError(problemWith(status));
    return body.data;
  }

  /** In row order: the server can only sort by date. */
  async messages({ where, afterEarlierRequests, ...query }: MessageQuery): Promise<WireMessage[]> {
    const data = { ...query, where: where && [where], sort: "ASC" };
    const agents = afterEarlierRequests ? NEW_CONNECTION : {};
    const rows = await this.fetch<WireMessage[]>({ method: "POST", url: "/message/query", data, ...agents });
    if (!Array.isArray(rows)) throw new ProviderError(problemWith(200));
    return rows.sort((a, b) => a.originalROWID - b.originalROWID);
  }

  async lastRow(): Promise<WireMessage | undefined> {
    const where = { statement: "message.ROWID = (SELECT MAX(ROWID) FROM message)", args: {} };
    return (await this.messages({ where, limit: 1 }))[0];
  }

  message(guid: string): Promise<WireMessage | undefined> {
    return this.find({ url: `/message/${encodeURIComponent(guid)}`, params: { with: "chats,attachments" } });
  }
}
