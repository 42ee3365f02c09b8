/** Who gets in, and what becomes of those who do not. */

import type { Account } from "../accounts/context.js";
import type { AccountSettings } from "../config/account.js";
import type { Chat, Incoming } from "../provider/changes.js";
import { withoutService } from "../provider/imessage.js";
import type { BindingId, Subject } from "../store/ids.js";
import { type Stored, updateMessage } from "../store/messages.js";
import { heldSubjects, waitingWith } from "../store/queues.js";
import { decisionOn, type Rules, rulesFor } from "../store/rules.js";
import { endSchedules } from "../store/schedules.js";
import { noteStranger, saveDecision, trimStrangers, unlistStranger } from "../store/senders.js";
import type { Sql } from "../store/sql.js";
import { limits } from "../support/limits.js";
import { rememberChat, subjectOf } from "./conversation.js";
import { wipe } from "./forget.js";
import type { Received } from "./inbox.js";
import { withholdQueued } from "./outbox.js";
import { recordIncoming } from "./record.js";

export type Access = "allowed" | "stranger" | "blocked";

/** With the chat's rules, of which `erasedAt` is the sender's, also in a group. */
export async function accessOf(
  sql: Sql,
  { binding, settings }: Account,
  from: { chat: Chat; sender: string },
): Promise<{ access: Access; rules: Rules }> {
  const subject = subjectOf(from);
  const inGroup = from.chat.type === "group";
  const rules = await rulesFor(sql, { binding: binding.id, chat: from.chat.id, subject });
  const { decision, erasedAt } = inGroup ? await rulesFor(sql, { binding: binding.id, subject: from.sender }) : rules;
  const isAllowed = rules.decision === "allowed" || isListed(settings, subject, inGroup);
  const access =
    rules.decision === "blocked" || decision === "blocked" ? "blocked" : isAllowed ? "allowed" : "stranger";
  return { access, rules: { ...rules, erasedAt } };
}

function isListed({ groups, allowFrom, owner }: AccountSettings, subject: Subject, inGroup: boolean): boolean {
  const listed = inGroup ? groups.allow.map(withoutService) : allowFrom;
  return listed.includes("*") || listed.includes(subject) || owner.includes(subject);
}

/** Lists a stranger for the owner. Gives how many messages they have now written. */
export async function listStranger(tx: Sql, binding: BindingId, change: Incoming): Promise<number> {
  const { chat, sender } = change;
  const stranger = {
    binding,
    key: subjectOf(change),
    subject: chat.type === "group" ? chat.guid : sender,
    name: chat.name,
  };
  return noteStranger(tx, stranger);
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
  await withholdQueued(tx, binding, [key], "blocked");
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
