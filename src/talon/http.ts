import { Agent as HttpAgent } from "node:http";
import { Agent as HttpsAgent } from "node:https";
import axios from "axios";
import { guardedLookup } from "../support/url-guard.js";

const options = { keepAlive: true, lookup: guardedLookup() };

/** For URLs that a tenant chose. It follows no redirect, so no credential can follow one. */
export const guardedHttp = axios.create({
  httpAgent: new HttpAgent(options),
  httpsAgent: new HttpsAgent(options),
  maxRedirects: 0,
  proxy: false,
  validateStatus: null,
});
