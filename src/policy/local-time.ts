import { Cron } from "croner";
import type { AccountSettings } from "../config/account.js";
import type { Subject } from "../store/ids.js";

export function timeZoneOf({ personAt, timeZone }: AccountSettings, subject: Subject): string {
  return personAt.get(subject)?.timeZone ?? timeZone;
}

/** Making one costs more than using it. */
const formats = new Map<string, Intl.DateTimeFormat>();

/** Such as `Saturday 2026-12-26 17:05`. */
export function localTime(at: number, timeZone: string): string {
  const options = {
    timeZone,
    weekday: "long",
    year: "numeric",
    month: "2-digit",
    day: "2-digit",
    hour: "2-digit",
    minute: "2-digit",
    hourCycle: "h23",
  } as const;
  const format = formats.get(timeZone) ?? new Intl.DateTimeFormat("en", options);
  formats.set(timeZone, format);
  const { weekday, year, month, day, hour, minute } = Object.fromEntries(
    format.formatToParts(at).map(({ type, value }) => [type, value]),
  );
  return `${weekday} ${year}-${month}-${day} ${hour}:${minute}`;
}

/** Such as `2026-12-26`. */
export function localDate(at: number, timeZone: string): string {
  return localTime(at, timeZone).split(" ")[1] ?? "";
}

/** When a date such as `2026-12-26` begins. */
export function startOfDay(date: string, timezone: string): number {
  return Number(new Cron(`${date}T00:00:00`, { timezone }).getOnce());
}
