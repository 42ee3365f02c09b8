import { Agent as HttpAgent } from "node:http";
import { Agent as HttpsAgent } from "node:https";
import axios, { type AxiosInstance } from "axios";
import type { Tenant } from "../config/schema.js";
import { checkUrl, guardedLookup, type Reach } from "../support/url-guard.js";

function client(reach: Reach): AxiosInstance {
  const options = { keepAlive: true, lookup: guardedLookup(undefined, reach) };
  return axios.create({
    httpAgent: new HttpAgent(options),
    httpsAgent: new HttpsAgent(options),
    maxRedirects: 0,
    proxy: false,
    validateStatus: null,
  });
}

/** For URLs that a tenant chose. They follow no redirect, so no credential can follow one. */
export const guardedHttp: Record<Reach, AxiosInstance> = {
  public: client("public"),
  "private too": client("private too"),
};

/** Where there are `allowedHosts`, a URL must be at one of those anyway. */
export function reachOf({ isAdded, allowedHosts }: Tenant): Reach {
  return isAdded && allowedHosts.length === 0 ? "public" : "private too";
}

export function checkUrlOf(tenant: Tenant, url: string): URL {
  return checkUrl(url, tenant.allowedHosts, reachOf(tenant));
}
