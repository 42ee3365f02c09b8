import type { AccountContext } from "../accounts/context.js";
import type { AccountSettings } from "../config/account.js";
import type { Incoming } from "../provider/changes.js";
import { noteChat } from "../store/chats.js";
import { incomingIn, updateMessage } from "../store/messages.js";
import { decisionOn, noteStranger, saveDecision, trimStrangers, unlistStranger } from "../store/senders.js";
import type { Sql } from "../store/sql.js";
import { limits } from "../support/limits.js";
import type { InboxRow, Received, Turn } from "./inbox.js";

type Access = "allowed" | "stranger" | "blocked";

/** Who must be allowed for a message to get in: the sender of a DM, or a group as a whole. */
export function subjectOf({ chat, sender }: Incoming): string {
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
  return decision === "allowed" || isListed(settings, change) ? "allowed" : "stranger";
}

function isListed({ groups, allowFrom }: AccountSettings, change: Incoming): boolean {
  const listed = change.chat.type === "group" ? groups.allow : allowFrom;
  return listed.includes("*") || listed.includes(subjectOf(change));
}

/** Lists a stranger for the owner. False when too much of theirs is held already. */
export async function listStranger(tx: Sql, binding: number, change: Incoming): Promise<boolean> {
  const written = await noteStranger(tx, { binding, subject: subjectOf(change) }, change.chat.name);
  const unlisted = written === 1 ? await trimStrangers(tx, binding, limits.waitingSenders) : [];
  for (const row of await heldFrom(tx, binding, unlisted)) await dropUnread(tx, row, "not_allowed");
  return written <= limits.heldPerSender;
}

/** Allows or blocks an address or a group, and gives the waiting messages that this released or dropped. */
export async function decide(tx: Sql, binding: number, subject: string, allow: boolean): Promise<InboxRow[]> {
  await saveDecision(tx, { binding, subject }, allow ? "allowed" : "blocked");
  if (allow) return release(tx, binding, await heldFrom(tx, binding, [subject]));
  const dropped: InboxRow[] = [];
  for (const state of ["held", "context", "queued"] as const) {
    for (const row of await incomingIn<Received, Turn>(tx, binding, state)) {
      if (subjectOf(row.body.change) === subject || row.body.change.sender === subject)
        dropped.push(await dropUnread(tx, row, "blocked"));
    }
  }
  return dropped;
}

/** Releases what was written by those whom the settings have since come to allow. */
export async function releaseNewlyAllowed({ binding, settings, sql, write }: AccountContext): Promise<void> {
  const allowed = async (from: Sql): Promise<InboxRow[]> =>
    (await incomingIn<Received, Turn>(from, binding.id, "held")).filter((row) => isListed(settings, row.body.change));
  if ((await allowed(sql)).length === 0) return;
  await write(async (tx) => {
    for (const row of await release(tx, binding.id, await allowed(tx)))
      await unlistStranger(tx, { binding: binding.id, subject: subjectOf(row.body.change) });
  });
}

async function release(tx: Sql, binding: number, held: InboxRow[]): Promise<InboxRow[]> {
  for (const row of held) {
    await updateMessage(tx, row, { state: "queued", reason: "released", freshAt: Date.now() });
    await rememberChat(tx, binding, row.body.change);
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
  return (await incomingIn<Received, Turn>(tx, binding, "held")).filter((row) =>
    subjects.includes(subjectOf(row.body.change)),
  );
}

function dropUnread(tx: Sql, row: InboxRow, reason: string): Promise<InboxRow> {
  const body = { change: withoutContent(row.body.change) };
  return updateMessage(tx, row, { state: "skipped", reason, body, progress: null });
}
