import { Agent as HttpAgent } from "node:http";
import { Agent as HttpsAgent } from "node:https";
import axios, { type AxiosRequestConfig } from "axios";
import { neverConnected, type Problem, ProviderError, systemCodeOf } from "../../src/provider/index.js";
import type { Settings } from "./settings.js";
import type { Envelope, WireMessage } from "./wire.js";

const TIMEOUT_MS = 20_000;
/** With a timeout, Node drops an idle connection before the server does, so that no send meets a closing one. */
const agentOptions = { keepAlive: true, timeout: 30_000 };
const http = axios.create({
  httpAgent: new HttpAgent(agentOptions),
  httpsAgent: new HttpsAgent(agentOptions),
  // The password is in the URL, and must reach nobody but the Mac.
  maxRedirects: 0,
  proxy: false,
  validateStatus: null,
});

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

export interface MessageQuery {
  where?: { statement: string; args: Record<string, unknown> };
  with?: string[];
  after?: number;
  before?: number;
  offset?: number;
  limit: number;
}

/** BlueBubbles' REST API. */
export class Client {
  /** The spelling that the server last took. */
  password: string;

  constructor(private readonly settings: Settings) {
    this.password = settings.password;
  }

  /** Gives whatever the server answered, and throws only NoAnswerError. */
  async request<Body>(config: AxiosRequestConfig & { url: string }): Promise<{ status: number; data: Body }> {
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
    config: AxiosRequestConfig & { url: string },
  ): Promise<{ status: number; data: Body }> {
    const query = new URLSearchParams({ ...config.params, password });
    const url = `${this.settings.url}/api/v1${config.url}?${query.toString().replaceAll("+", "%20")}`;
    try {
      return await http.request<Body>({ timeout: TIMEOUT_MS, ...config, params: undefined, url });
    } catch (error) {
      throw new NoAnswerError(error);
    }
  }

  /** The `data` of a successful answer. */
  async fetch<Data>(config: AxiosRequestConfig & { url: string }): Promise<Data> {
    const found = await this.find<Data>(config);
    if (found === undefined) throw new ProviderError(problemWith(404));
    return found;
  }

  /** Like `fetch`, with undefined for a 404. */
  async find<Data>(config: AxiosRequestConfig & { url: string }): Promise<Data | undefined> {
    const { status, data: body } = await this.request<Envelope<Data> | undefined>(config);
    if (status === 404) return undefined;
    if (status !== 200 || body?.data === undefined) throw new ProviderError(problemWith(status));
    return body.data;
  }

  /** In row order: the server can only sort by date. */
  async messages({ where, ...query }: MessageQuery): Promise<WireMessage[]> {
    const data = { ...query, where: where && [where], sort: "ASC" };
    const rows = await this.fetch<WireMessage[]>({ method: "POST", url: "/message/query", data });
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
