import { Cron } from "croner";
import type { Rule } from "./facts.js";
import { GO } from "./facts.js";
import { timeZoneOf } from "./local-time.js";

/** A person's text over the cap is only recorded. A reminder over it is kept for the next day. */
export const turnsPerDay: Rule = ({ conversation: { settings, subject }, turnsToday = -1, origin, now }) => {
  if (turnsToday < settings.turnsPerDay) return GO;
  if (origin === "person") return { drop: "turns_per_day" };
  const midnight = new Cron("0 0 * * *", { timezone: timeZoneOf(settings, subject) }).nextRun(new Date(now));
  return { hold: "turns_per_day", until: Number(midnight) };
};
