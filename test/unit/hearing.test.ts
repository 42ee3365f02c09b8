import { afterEach, beforeEach, describe, expect, it, vi } from "vitest";
import { Hearing } from "../../src/inbound/hearing.js";

const GRACE_MS = 3000;
const STEPS = {
  "empty read": (hearing) => hearing.endRead(hearing.beginRead(), { dates: [], more: false }),
  "failed read": (hearing) => hearing.readFailed(hearing.beginRead()),
  message: (hearing) => hearing.endRead(hearing.beginRead(), { dates: [Date.now()], more: false }),
  "page of messages": (hearing) => hearing.endRead(hearing.beginRead(), { dates: [Date.now()], more: true }),
  "old message": (hearing) => hearing.endRead(hearing.beginRead(), { dates: [Date.now() - 3_600_000], more: false }),
  "message from a fast clock": (hearing) =>
    hearing.endRead(hearing.beginRead(), { dates: [Date.now() + 30_000], more: false }),
  "read across a reconnection": (hearing) => {
    const read = hearing.beginRead();
    hearing.signalChanged({ connected: true });
    hearing.endRead(read, { dates: [], more: false });
  },
  event: (hearing) => hearing.heard(),
  up: (hearing) => hearing.signalChanged({ connected: true }),
  down: (hearing) => hearing.signalChanged({ connected: false }),
};

function isCalledMute(story) {
  const onMute = vi.fn();
  const hearing = new Hearing(GRACE_MS, onMute);
  for (const step of `up, empty read, ${story}`.split(", ")) STEPS[step](hearing);
  vi.advanceTimersByTime(GRACE_MS);
  return onMute.mock.calls.length > 0;
}

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

describe("a live signal", () => {
  it.each([
    "message",
    "event, message, message",
    "down, up, empty read, message",
    "down, message, up, empty read, message",
    "failed read, empty read, message",
  ])("is mute after: %s", (story) => expect(isCalledMute(story)).toBe(true));

  it.each([
    "empty read, empty read",
    "old message",
    "event, message",
    "message, event",
    "event, failed read, message",
    "event, page of messages, message",
    "down, empty read, message",
    "down, message, up",
    "message, down",
    "message, up",
    "failed read, message",
    "down, up, message from a fast clock",
    "down, up, page of messages, message",
    "read across a reconnection, message",
  ])("is not blamed after: %s", (story) => expect(isCalledMute(story)).toBe(false));
});
