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
const notPublic = new BlockList();
for (const subnet of [
  ...["0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "172.16.0.0/12", "192.0.0.0/24", "192.168.0.0/16"],
  // The IPv6 ones that carry an IPv4 address inside could carry any of those.
  ...["198.18.0.0/15", "224.0.0.0/3", "::/96", "64:ff9b::/32", "2001::/32", "2002::/16", "fc00::/6"],
]) {
  const [address = "", bits] = subnet.split("/");
  notPublic.addSubnet(address, Number(bits), isIP(address) === 6 ? "ipv6" : "ipv4");
}

const METADATA_NAMES = new Set(["metadata", "metadata.goog", "metadata.google.internal", "instance-data"]);

/** `public` is for a URL that a model or a stranger chose. */
export type Reach = "private too" | "public";

/** What kind of address it is, if it is out of reach. */
function forbiddenAs(host: string, reach: Reach): string | undefined {
  const isIn = (list: BlockList): boolean => isIP(host) !== 0 && list.check(host, isIP(host) === 6 ? "ipv6" : "ipv4");
  if (METADATA_NAMES.has(host) || isIn(forbidden)) return "a link-local or cloud metadata address";
  return reach === "public" && (isIn(notPublic) || /(^|\.)localhost$/.test(host))
    ? "a private or loopback address"
    : undefined;
}

export function isNamed(url: URL, allowedHosts: readonly string[]): boolean {
  return allowedHosts.some((pattern) => hostMatches(url, pattern));
}

function hostMatches(url: URL, pattern: string): boolean {
  const wanted = pattern.toLowerCase();
  if (wanted.startsWith("*.")) return url.hostname.endsWith(wanted.slice(1));
  return wanted === url.hostname || wanted === `${url.hostname}:${url.port || (url.protocol === "https:" ? 443 : 80)}`;
}

/** Checks a URL that a tenant gave us. An empty `allowedHosts` allows any host that is not forbidden. */
export function checkUrl(text: string, allowedHosts: readonly string[], reach: Reach = "private too"): URL {
  if (!URL.canParse(text)) throw new UserError("it is not a URL");
  const url = new URL(text);
  if (url.protocol !== "http:" && url.protocol !== "https:") throw new UserError("it must be http or https");
  if (url.username || url.password) throw new UserError("it must not hold credentials");
  const kind = forbiddenAs(url.hostname.replace(/^\[|[\].]$/g, ""), reach);
  if (kind) throw new UserError(`${url.hostname} is ${kind}`);
  if (allowedHosts.length > 0 && !isNamed(url, allowedHosts)) {
    throw new UserError(`${url.host} is not in the tenant's allowedHosts`);
  }
  return url;
}

/** Checks what a name resolves to at the moment of connecting, which a check of the URL cannot. */
export function guardedLookup(resolve: LookupFunction = lookup, reach: Reach = "private too"): LookupFunction {
  return (hostname, options, callback) =>
    resolve(hostname, options, (error, found, family) => {
      if (error) return callback(error, found, family);
      const addresses = typeof found === "string" ? [found] : found.map((entry) => entry.address);
      const kind = addresses.map((address) => forbiddenAs(address, reach)).find(Boolean);
      callback(kind ? new UserError(`${hostname} resolves to ${kind}`) : null, found, family);
    });
}
