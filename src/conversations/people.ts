/** Who gets in, and what becomes of those who do not. */
import type { Account } from "../accounts/context.js";
import type { AccountSettings } from "../config/account.js";
import type { Chat, Incoming } from "../provider/changes.js";
import { withoutService } from "../provider/imessage.js";
import type { BindingId, Subject } from "../store/ids.js";
import { type Stored, updateMessage } from "../store/messages.js";
import { heldSubjects, waitingWith } from "../store/queues.js";
import { endSchedules } from "../store/schedules.js";
import { decisionOn, noteStranger, saveDecision, trimStrangers, unlistStranger } from "../store/senders.js";
import type { Sql } from "../store/sql.js";
import { limits } from "../support/limits.js";
import { rememberChat, subjectOf } from "./conversation.js";
import { wipe } from "./forget.js";
import { causeOf } from "./gate.js";
import type { Received } from "./inbox.js";
import { recordIncoming } from "./record.js";

export type Access = "allowed" | "stranger" | "blocked";

export async function accessOf(
  sql: Sql,
  { binding, settings }: Account,
  from: { chat: Chat; sender: string },
): Promise<Access> {
  const subject = subjectOf(from);
  const decision = await decisionOn(sql, binding.id, subject);
  const inGroup = from.chat.type === "group";
  if (decision === "blocked" || (inGroup && (await decisionOn(sql, binding.id, from.sender)) === "blocked"))
    return "blocked";
  return decision === "allowed" || isListed(settings, subject, inGroup) ? "allowed" : "stranger";
}

function isListed({ groups, allowFrom }: AccountSettings, subject: Subject, inGroup: boolean): boolean {
  const listed = inGroup ? groups.allow.map(withoutService) : allowFrom;
  return listed.includes("*") || listed.includes(subject);
}

/** Lists a stranger for the owner. False when too much of theirs is held already. */
export async function listStranger(tx: Sql, binding: BindingId, change: Incoming): Promise<boolean> {
  const { chat, sender } = change;
  const stranger = {
    binding,
    key: subjectOf(change),
    subject: chat.type === "group" ? chat.guid : sender,
    name: chat.name,
  };
  return (await noteStranger(tx, stranger)) <= limits.heldPerSender;
}

/** Keeps the list of strangers to its limit, and drops what those who fall off it wrote. */
export async function trimWaitingList(tx: Sql, binding: BindingId): Promise<void> {
  const unlisted = await trimStrangers(tx, binding, limits.waitingSenders);
  for (const row of await heldFrom(tx, binding, unlisted))
    await wipe(tx, row, { state: "skipped", reason: "not_allowed" });
}

/** Lets an address or a group in, and gives the messages that this released. */
export async function allow(tx: Sql, binding: BindingId, typed: string): Promise<Stored[]> {
  const key = withoutService(typed);
  await saveDecision(tx, { binding, subject: typed, key }, "allowed");
  return release(tx, binding, key);
}

/** Keeps an address or a group out, in both directions. Gives the messages of theirs that this dropped. */
export async function block(tx: Sql, binding: BindingId, typed: string): Promise<Stored[]> {
  const key = withoutService(typed);
  await saveDecision(tx, { binding, subject: typed, key }, "blocked");
  await endSchedules(tx, { binding, subject: key });
  // One that is in doubt is left to its lane, which must find out whether it went.
  for (const row of await waitingWith(tx, { binding, state: "queued", direction: "out" }, [key]))
    if (!row.phase?.startsWith("in_")) await updateMessage(tx, row, { state: "withheld", ...causeOf("blocked") });
  const dropped: Stored[] = [];
  for (const state of ["held", "context", "queued"] as const)
    dropped.push(...(await waitingWith(tx, { binding, state, direction: "in" }, [key])));
  for (const row of dropped) await wipe(tx, row, { state: "skipped", reason: "blocked" });
  return dropped;
}

/** The strangers whom the settings have since come to allow. */
export async function newlyAllowed(sql: Sql, { binding, settings }: Account): Promise<Subject[]> {
  // A DM's subject is its sender.
  const held = await heldSubjects(sql, binding.id);
  return held
    .filter(({ subject, sender }) => isListed(settings, subject, subject !== sender))
    .map(({ subject }) => subject);
}

export async function admitStranger(tx: Sql, binding: BindingId, subject: Subject): Promise<void> {
  await unlistStranger(tx, binding, subject);
  await release(tx, binding, subject);
}

async function release(tx: Sql, binding: BindingId, subject: Subject): Promise<Stored[]> {
  const held = await heldFrom(tx, binding, [subject]);
  for (const row of held) {
    const { change } = row.body;
    if (change.sender !== subject && (await decisionOn(tx, binding, change.sender)) === "blocked") {
      await wipe(tx, row, { state: "skipped", reason: "blocked" });
      continue;
    }
    await updateMessage(tx, row, { state: "queued", reason: "released", freshAt: Date.now() });
    await recordIncoming(tx, { binding, message: row.id }, change);
    await rememberChat(tx, binding, change);
  }
  return held;
}

function heldFrom(tx: Sql, binding: BindingId, subjects: Subject[]): Promise<Stored<Received>[]> {
  return waitingWith(tx, { binding, state: "held", direction: "in" }, subjects);
}
