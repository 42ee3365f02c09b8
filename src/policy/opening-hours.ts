import type { AccountSettings } from "../config/account.js";
import { MINUTES_A_DAY, WEEKDAYS } from "../config/opening-hours.js";
import { DAY } from "../support/time.js";
import { localTime } from "./local-time.js";

const MINUTES_A_WEEK = 7 * MINUTES_A_DAY;

/** When staff are next in, by the account's wall clock, such as `Monday 2026-12-28 09:00`. Undefined while they are. */
export function closedUntil({ openingHours, timeZone }: AccountSettings, now: number): string | undefined {
  if (!openingHours) return undefined;
  const [weekday = "", date = "", hour, minute] = localTime(now, timeZone).split(/[ :]/);
  const ofDay = Number(hour) * 60 + Number(minute);
  const ofWeek = WEEKDAYS.indexOf(weekday) * MINUTES_A_DAY + ofDay;
  const between = (from: number, to: number): number => (to - from + MINUTES_A_WEEK) % MINUTES_A_WEEK;
  if (openingHours.some(({ from, minutes }) => between(from, ofWeek) < minutes)) return undefined;
  const opens = ofDay + Math.min(...openingHours.map(({ from }) => between(ofWeek, from)));
  // The sum is one of wall-clock minutes, so it is written out in a zone that has no summer time.
  return localTime(Date.parse(date) + (opens / MINUTES_A_DAY) * DAY + 1, "UTC");
}

/** For the agent. Undefined without `openingHours`. */
export function whetherStaffAreIn(settings: AccountSettings, now: number): string | undefined {
  if (!settings.openingHours) return undefined;
  const back = closedUntil(settings, now);
  return back ? `nobody is in until ${back} (${settings.timeZone})` : "people are in now";
}
