import type { NotSent, SendResult } from "../../src/provider/index.js";
import { BAD_PASSWORD, problemWith } from "./client.js";

export const MARKED_FAILED: NotSent = {
  outcome: "failed",
  retry: "soon",
  problem: {
    reason: "send_failed",
    detail: "Messages marked it as not delivered.",
    remedy: "Check that the Mac is signed in to iMessage, and that the recipient can be reached.",
  },
};

export const HELPER_GONE: NotSent = {
  outcome: "failed",
  retry: "soon",
  problem: {
    reason: "private_api_unavailable",
    detail: "The Private API helper is gone, so AppleScript is used next.",
  },
};

export function inDoubt(detail: string): SendResult {
  return { outcome: "unknown", problem: { reason: "in_doubt", detail } };
}

/** What a failed send's answer means. The server's words are never passed on: AppleScript's errors quote the message. */
export function judgeRefusal(status: number, message: string): SendResult {
  if (status === 401) return { outcome: "failed", retry: "outage", problem: BAD_PASSWORD };
  if (status === 400 && message.includes("already queued"))
    return inDoubt("An earlier attempt is still running on the Mac.");
  if (status === 400 || status === 413) {
    return {
      outcome: "failed",
      retry: "plain",
      problem: { reason: "send_refused", detail: `BlueBubbles refused the message (HTTP ${status}).` },
    };
  }
  if (status >= 300 && status < 500 && status !== 408)
    return { outcome: "failed", retry: "outage", problem: problemWith(status) };
  // Anchored, so that a message which merely says such a thing is not taken for the server's verdict.
  if (/^iMessage Private API (Helper is not connected|is not enabled)!/.test(message)) return HELPER_GONE;
  if (/^\[500\] Message sent with an error/.test(message)) return MARKED_FAILED;
  if (/^Chat does not exist!/.test(message)) {
    return {
      outcome: "failed",
      retry: "never",
      problem: { reason: "chat_not_found", detail: "The Mac has no such chat." },
    };
  }
  return inDoubt(`BlueBubbles answered HTTP ${status}, after which the message may or may not have gone.`);
}
