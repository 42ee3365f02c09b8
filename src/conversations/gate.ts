import type { Mode, Origin } from "../store/tables.js";
import type { Cause } from "../support/errors.js";

/** A chat's mode, unless something stronger overrules it. */
export type Standing = Mode | "paused" | "blocked" | "opted_out";

export type Verdict =
  | "pass"
  /** It stays in its queue. */
  | "wait"
  /** It waits for a person's approval. */
  | "draft"
  /** It is kept in the record with its reason, and never passes later. */
  | "withhold"
  /** Whoever asked is told why not. */
  | "refuse";

const SHUT = { agent: "withhold", schedule: "withhold", operator: "refuse", person: "withhold" } as const;

/** `person` is the way in: whether their text starts a turn. */
const VERDICTS: Record<Standing, Record<Origin, Verdict>> = {
  agent: { agent: "pass", schedule: "pass", operator: "pass", person: "pass", system: "pass" },
  review: { agent: "draft", schedule: "pass", operator: "pass", person: "pass", system: "pass" },
  human: { agent: "withhold", schedule: "pass", operator: "pass", person: "withhold", system: "pass" },
  paused: { agent: "wait", schedule: "wait", operator: "pass", person: "wait", system: "wait" },
  blocked: { ...SHUT, system: "withhold" },
  // The one confirmation of an opt-out is the system's.
  opted_out: { ...SHUT, system: "pass" },
};

/** Asked when a message is queued, and again just before each bubble goes, since things change in between. */
export function gate(standing: Standing, origin: Origin): Verdict {
  return VERDICTS[standing][origin];
}

const WHY: Record<Standing, Omit<Cause, "reason">> = {
  agent: { detail: "The agent answers this chat." },
  review: { detail: "The agent's replies in this chat need approval." },
  human: { detail: "A person has taken this chat over." },
  paused: { detail: "The chat is paused.", remedy: "`talon-imessage chats resume` lets it go on." },
  blocked: { detail: "This person or group is blocked.", remedy: "`talon-imessage senders allow` lifts that." },
  opted_out: { detail: "This person has opted out.", remedy: "Only they can undo that, by texting START." },
};

export function causeOf(standing: Standing): Cause {
  return { reason: standing, ...WHY[standing] };
}
