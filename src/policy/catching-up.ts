import type { Rule } from "./facts.js";
import { GO } from "./facts.js";

/** A STOP may have come while we were not reading. So what nobody is waiting for goes only after we have read. */
export const catchingUp: Rule = ({ lineIsBehind, unasked, origin }) =>
  lineIsBehind && (unasked || origin === "schedule") ? { hold: "catching_up" } : GO;
