import type { Mode, Origin } from "../store/tables.js";
import type { Cause } from "../support/errors.js";

/** A chat's mode, unless something stronger overrules it. */
export type Standing = Mode | "paused" | "stopped" | "blocked" | "opted_out";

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

/**
 * `person` and `owner` are the way in: whether their text starts a turn. `confirmation` is the one text that
 * follows an opt-out.
 */
export type Voice = Origin | "owner" | "confirmation";

const OPEN = {
  agent: "pass",
  schedule: "pass",
  operator: "pass",
  system: "pass",
  confirmation: "pass",
  person: "pass",
  owner: "pass",
} as const;
const SHUT = {
  agent: "withhold",
  schedule: "withhold",
  operator: "refuse",
  system: "withhold",
  person: "withhold",
  owner: "withhold",
} as const;

const VERDICTS: Record<Standing, Record<Voice, Verdict>> = {
  agent: OPEN,
  review: { ...OPEN, agent: "draft" },
  human: { ...OPEN, agent: "withhold", person: "withhold" },
  stopped: { ...OPEN, agent: "withhold" },
  paused: { ...OPEN, agent: "wait", schedule: "wait", system: "wait", person: "wait", owner: "wait" },
  blocked: { ...SHUT, confirmation: "withhold" },
  opted_out: { ...SHUT, confirmation: "pass" },
};

/** Asked when a message is queued, and again just before each bubble goes, since things change in between. */
export function gate(standing: Standing, voice: Voice): Verdict {
  return VERDICTS[standing][voice];
}

const WHY: Record<Standing, Omit<Cause, "reason">> = {
  agent: { detail: "The agent answers this chat." },
  review: { detail: "The agent's replies in this chat need approval." },
  human: { detail: "A person has taken this chat over." },
  stopped: { detail: "The answer was stopped by a command." },
  paused: { detail: "The chat is paused.", remedy: "`talon-imessage chats resume` lets it go on." },
  blocked: { detail: "This person or group is blocked.", remedy: "`talon-imessage senders allow` lifts that." },
  opted_out: { detail: "This person has opted out.", remedy: "Only they can undo that, by texting START." },
};

export function causeOf(standing: Standing): Cause {
  return { reason: standing, ...WHY[standing] };
}
