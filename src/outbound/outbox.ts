/**
 * The way out, in order: accept (or recover) → plan (render, split) → pace → send (with settle) → receipts.
 * This file has the rows that they share.
 */
import type { Style } from "../provider/sending.js";
import type { Owner } from "../store/bindings.js";
import type { BubblePlan } from "../store/bubbles.js";
import type { Stored } from "../store/messages.js";
import type { SessionRef } from "../talon/transcript.js";

export interface ReplyFile {
  name: string;
  mediaType: string;
  /** In Talon's object store. Empty when the file is at `url`. */
  key: string;
  url?: string;
  contentEncoding?: string;
}

export interface Reply {
  registrationId: string;
  /** Markdown, as the model wrote it. */
  text: string;
  files: ReplyFile[];
  replyTo?: string;
  /** The Session whose transcript holds it, under the delivery's id. */
  session?: SessionRef;
  /** Set when it is a model's failure, which the person is spared. */
  modelError?: string;
}

export interface PlannedBubble {
  text: string;
  styles: Style[];
  file?: ReplyFile;
}

/** The state of the bubble that is being sent. */
export interface Tries {
  memo?: string;
  /** Set from before a send until its outcome is known, so a crash leaves it set. */
  doubt?: {
    since: number;
    lastAt: number;
    /** Sends that no idempotency key covered. The second is the last. */
    unkeyed: number;
  };
  failures: number;
  /** Failures that count towards giving up. */
  strikes: number;
  retryAt?: number;
  /** Styles and threading were refused. */
  plain?: boolean;
}

/** Fixed before the first bubble goes, so that a retry resumes at the one that failed. */
export interface Plan extends BubblePlan {
  bubbles: PlannedBubble[];
  /** Indexes of the bubbles still to send. */
  todo: number[];
  /** With a bubble's index, its idempotency key. */
  keyBase: string;
  tries: Tries;
}

export type OutboxRow = Stored<Reply, Plan>;

export const NO_TRIES: Tries = { failures: 0, strikes: 0 };
/** The position of a reply that has begun: nothing may be put ahead of it. */
export const BEGUN = 0;
/** When this many replies in a row fail, it is not their recipients. */
export const FAILING_REPLIES = 3;
export const RATE_LIMITED = "rate_limited";

export function outboxScope({ tenant, provider }: Omit<Owner, "registrationId">): string {
  return `out:${tenant}/${provider}`;
}

export function replayedPlan(plan: Plan | null): Plan | null {
  return plan && { ...plan, tries: NO_TRIES };
}

export type DeliveryStatus = "accepted" | "rate_limited" | "sent" | "delivered" | "read" | "undeliverable" | "unknown";

/** A send was begun, and nothing has shown whether it went. */
export function isInDoubt({ progress }: OutboxRow): boolean {
  return progress?.tries.doubt !== undefined;
}

export function deliveryStatus(row: OutboxRow): DeliveryStatus {
  const { state, reason } = row;
  if (state === "queued") return reason === RATE_LIMITED ? "rate_limited" : "accepted";
  if (state === "sent" || state === "delivered" || state === "read") return state;
  return isInDoubt(row) || reason === "restored" ? "unknown" : "undeliverable";
}
