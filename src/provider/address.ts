import { createRequire } from "node:module";
import type { CountryCode } from "libphonenumber-js";

type PhoneLibrary = typeof import("libphonenumber-js/min");
let phoneLibrary: PhoneLibrary | undefined;

/** Loaded on first use: numbers that providers report are already E.164 and never need it. */
function phones(): PhoneLibrary {
  phoneLibrary ??= createRequire(import.meta.url)("libphonenumber-js/min") as PhoneLibrary;
  return phoneLibrary;
}

const E164 = /^\+[1-9]\d{6,14}$/;
const EMAIL = /^[^\s@;|<>,]+@[^\s@;|<>,]+\.[^\s@;|<>,]+$/;

/**
 * An address in its one spelling: E.164, or a lower-case e-mail address. A national number needs a
 * region. What is neither, such as a short code, gives undefined.
 */
export function parseAddress(typed: string, region?: string): string | undefined {
  if (E164.test(typed)) return typed;
  // A chat's GUID, which is asked about for every reply.
  if (typed.includes(";")) return undefined;
  // Contacts on a Mac copies numbers with invisible direction marks around them.
  const text = typed
    .normalize("NFKC")
    .replace(/\p{Cf}/gu, "")
    .trim()
    .replace(/^(mailto|tel):/i, "");
  if (text.includes("@")) return EMAIL.test(text) ? text.toLowerCase() : undefined;

  const digits = text.replace(/[\s()./\p{Pd}]/gu, "");
  if (!/^\+?\d+$/.test(digits)) return undefined;
  const number = phones().parsePhoneNumberFromString(digits, region as CountryCode | undefined);
  if (number?.isPossible()) return number.number;
  return E164.test(digits) ? digits : undefined;
}

/** Like `parseAddress`, but what is not an address is kept, in lower case, so that it can still be listed. */
export function normaliseAddress(typed: string, region?: string): string {
  return parseAddress(typed, region) ?? typed.trim().toLowerCase();
}

export function isRegion(code: string): boolean {
  return phones().isSupportedCountry(code);
}
