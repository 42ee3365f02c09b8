import { Cron } from "croner";
import type { Rule } from "./facts.js";
import { GO } from "./facts.js";
import { timeZoneOf } from "./local-time.js";

export const quietHours: Rule = ({ conversation: { settings, subject }, unasked, now }) => {
  if (!unasked || !settings.quietHours) return GO;
  const timezone = timeZoneOf(settings, subject);
  const next = (minutes: number): number =>
    Number(new Cron(`${minutes % 60} ${Math.floor(minutes / 60)} * * *`, { timezone }).nextRun(new Date(now)));
  const until = next(settings.quietHours.until);
  return until < next(settings.quietHours.from) ? { hold: "quiet_hours", until } : GO;
};
