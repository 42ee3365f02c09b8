import { Cron } from "croner";
import type { Rule } from "./facts.js";
import { GO } from "./facts.js";
import { timeZoneOf } from "./local-time.js";

/** Each cap's reason, and its setting. */
const CAPS = [
  ["turns_per_day", "turnsPerDay"],
  ["tokens_per_day", "tokensPerDay"],
  ["account_tokens_per_day", "accountTokensPerDay"],
] as const;

/** A person's text over a cap is only recorded. A reminder over one is kept for the next day. */
export const dailyCaps: Rule = ({ conversation: { settings, subject }, usedToday = {}, origin, now }) => {
  const [reason] = CAPS.find(([, cap]) => (usedToday[cap] ?? -1) >= settings[cap]) ?? [];
  if (!reason) return GO;
  if (origin === "person") return { drop: reason };
  const timezone = reason === "account_tokens_per_day" ? settings.timeZone : timeZoneOf(settings, subject);
  return { hold: reason, until: Number(new Cron("0 0 * * *", { timezone }).nextRun(new Date(now))) };
};
