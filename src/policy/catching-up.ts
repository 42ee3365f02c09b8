import type { Rule } from "./facts.js";
import { GO } from "./facts.js";

/**
 * Unprompted texts wait until the line has read what came in, since that could hold a STOP. After a restore, a person's
 * earlier text waits too, since the rest of the log may show that it was answered.
 */
export const catchingUp: Rule = ({ lineIsBehind, unasked, origin, predatesRestore }) =>
  lineIsBehind && (unasked || origin === "schedule" || predatesRestore) ? { hold: "catching_up" } : GO;
