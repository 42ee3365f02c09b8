import { lookup } from "node:dns";
import { BlockList, isIP, type LookupFunction } from "node:net";
import { UserError } from "./errors.js";

// Private and loopback addresses stay open: that is where self-hosters keep Talon.
const forbidden = new BlockList();
forbidden.addSubnet("169.254.0.0", 16);
forbidden.addSubnet("fe80::", 10, "ipv6");
forbidden.addSubnet("64:ff9b::a9fe:0", 112, "ipv6"); // link-local, through NAT64
forbidden.addAddress("100.100.100.200"); // Alibaba Cloud
forbidden.addAddress("168.63.129.16"); // Azure
forbidden.addAddress("192.0.0.192"); // Oracle Cloud
forbidden.addAddress("fd00:ec2::254", "ipv6"); // AWS
forbidden.addAddress("fd20:ce::254", "ipv6"); // Google Cloud
const METADATA_NAMES = new Set(["metadata", "metadata.goog", "metadata.google.internal", "instance-data"]);

function isForbidden(host: string): boolean {
  const family = isIP(host);
  return family === 0 ? METADATA_NAMES.has(host) : forbidden.check(host, family === 6 ? "ipv6" : "ipv4");
}

function hostMatches(url: URL, pattern: string): boolean {
  const wanted = pattern.toLowerCase();
  if (wanted.startsWith("*.")) return url.hostname.endsWith(wanted.slice(1));
  return wanted === url.hostname || wanted === `${url.hostname}:${url.port || (url.protocol === "https:" ? 443 : 80)}`;
}

/** Checks a URL that a tenant gave us. An empty `allowedHosts` allows any host that is not forbidden. */
export function checkUrl(text: string, allowedHosts: readonly string[]): URL {
  if (!URL.canParse(text)) throw new UserError("it is not a URL");
  const url = new URL(text);
  if (url.protocol !== "http:" && url.protocol !== "https:") throw new UserError("it must be http or https");
  if (url.username || url.password) throw new UserError("it must not hold credentials");
  if (isForbidden(url.hostname.replace(/^\[|[\].]$/g, ""))) {
    throw new UserError(`${url.hostname} is a link-local or cloud metadata address`);
  }
  if (allowedHosts.length > 0 && !allowedHosts.some((pattern) => hostMatches(url, pattern))) {
    throw new UserError(`${url.host} is not in the tenant's allowedHosts`);
  }
  return url;
}

/** Checks what a name resolves to at the moment of connecting, which a check of the URL cannot. */
export function guardedLookup(resolve: LookupFunction = lookup): LookupFunction {
  return (hostname, options, callback) =>
    resolve(hostname, options, (error, found, family) => {
      if (error) return callback(error, found, family);
      const addresses = typeof found === "string" ? [found] : found.map((entry) => entry.address);
      const refusal = addresses.some(isForbidden)
        ? new UserError(`${hostname} resolves to a link-local or cloud metadata address`)
        : null;
      callback(refusal, found, family);
    });
}
