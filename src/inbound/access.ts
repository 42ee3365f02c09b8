import type { AccountSettings } from "../config/account.js";
import type { Incoming } from "../provider/changes.js";
import { noteChat } from "../store/chats.js";
import { updateMessage } from "../store/messages.js";
import { decisionOn, heldMessages, noteStranger, saveDecision, trimStrangers } from "../store/senders.js";
import type { Sql } from "../store/sql.js";
import { limits } from "../support/limits.js";
import type { InboxRow, Received, Turn } from "./inbox.js";

type Access = "allowed" | "stranger" | "blocked";

/** Who must be allowed for a message to get in: the sender of a DM, or a group as a whole. */
function subjectOf({ chat, sender }: Incoming): string {
  return chat.type === "group" ? chat.guid : sender;
}

export async function accessOf(
  sql: Sql,
  binding: number,
  settings: AccountSettings,
  change: Incoming,
): Promise<Access> {
  const subject = subjectOf(change);
  const inGroup = change.chat.type === "group";
  const decision = await decisionOn(sql, binding, subject);
  if (decision === "blocked" || (inGroup && (await decisionOn(sql, binding, change.sender)) === "blocked"))
    return "blocked";
  const listed = inGroup ? settings.groups.allow : settings.allowFrom;
  return decision === "allowed" || listed.includes("*") || listed.includes(subject) ? "allowed" : "stranger";
}

/** Lists a stranger for the owner. False when too much of theirs is held already. */
export async function listStranger(tx: Sql, binding: number, change: Incoming): Promise<boolean> {
  const written = await noteStranger(tx, { binding, subject: subjectOf(change) }, change.chat.name);
  const unlisted = written === 1 ? await trimStrangers(tx, binding, limits.waitingSenders) : [];
  for (const row of await heldFrom(tx, binding, unlisted)) await dropHeld(tx, row, "not_allowed");
  return written <= limits.heldPerSender;
}

/** Allows or blocks an address or a group, and gives the messages that were held for it. */
export async function decide(tx: Sql, binding: number, subject: string, allow: boolean): Promise<InboxRow[]> {
  await saveDecision(tx, { binding, subject }, allow ? "allowed" : "blocked");
  const held = await heldFrom(tx, binding, [subject]);
  for (const row of held) {
    if (allow && (await decisionOn(tx, binding, row.body.change.sender)) !== "blocked") {
      await updateMessage(tx, row, { state: "queued", reason: "released", freshAt: Date.now() });
      await rememberChat(tx, binding, row.body.change);
    } else await dropHeld(tx, row, "blocked");
  }
  return held;
}

export async function rememberChat(tx: Sql, binding: number, { chat, sender }: Incoming): Promise<void> {
  const peer = chat.type === "dm" ? sender : null;
  await noteChat(tx, { binding, id: chat.id, type: chat.type, name: chat.name ?? null, peer, activeAt: Date.now() });
}

/** That a message came is always recorded; what someone who is not let in wrote is not. */
export function withoutContent(change: Incoming): Incoming {
  if (change.kind === "message") return { ...change, text: "", attachments: [] };
  return change.kind === "edit" ? { ...change, text: "" } : change;
}

async function heldFrom(tx: Sql, binding: number, subjects: string[]): Promise<InboxRow[]> {
  if (subjects.length === 0) return [];
  return (await heldMessages<Received, Turn>(tx, binding)).filter((row) =>
    subjects.includes(subjectOf(row.body.change)),
  );
}

async function dropHeld(tx: Sql, row: InboxRow, reason: string): Promise<void> {
  await updateMessage(tx, row, { state: "skipped", reason, body: { change: withoutContent(row.body.change) } });
}
