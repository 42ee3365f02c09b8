/** What a turn begins with: what happened that the agent did not see, or for a Session that is new, a recap. */

import { type Conversation, rulesOf } from "../conversations/conversation.js";
import { formatForModel, isRemembered } from "../conversations/format-for-model.js";
import { chatsIn } from "../conversations/joining.js";
import { timeZoneOf } from "../conversations/local-time.js";
import type { ChatId } from "../store/ids.js";
import { getMessage } from "../store/messages.js";
import { pageEntries, type ShownEntry } from "../store/search.js";
import { latestSessions } from "../store/sessions.js";
import type { Sql } from "../store/sql.js";
import { limits } from "../support/limits.js";
import { note } from "../text/notes.js";
import { headOfTurn, type Turn } from "./turn.js";

const LOOKED_AT = 200;
const ON_A_SCREEN = new Set(["sent", "delivered", "read"]);

type LastTurn = Pick<Turn, "madeAt" | "recaps">;

export async function missedMessages(
  sql: Sql,
  conversation: Conversation,
  { talonChat, registeredAt }: { talonChat: ChatId; registeredAt: number },
): Promise<{ missed: string[]; recaps?: boolean }> {
  const { binding, settings, subject } = conversation;
  const rules = await rulesOf(sql, conversation);
  const tellsAll = settings.briefing || rules.takeover !== null || (rules.mode ?? settings.mode) === "review";
  // Otherwise only a chat in which a person has stepped in can have anything to tell.
  if (!tellsAll && Object.values(rules).every((rule) => rule === null)) return { missed: [] };
  const chats = await chatsIn(sql, conversation);
  const latest = await pageEntries(sql, { binding: binding.id, chats, limit: LOOKED_AT });
  const recent = latest.filter((entry) => isRemembered(entry, rules));
  const last = await lastTurnIn(sql, recent);
  const recaps =
    settings.briefing &&
    last &&
    (last.madeAt < registeredAt || (!last.recaps && (await hasJustBeenReplaced(sql, conversation, talonChat))));
  const isNews = (entry: ShownEntry): boolean =>
    entry.settledAt >= (last?.madeAt ?? 0) && (tellsAll ? wasUnseen(entry) : entry.state === "withheld");
  const told = recent.filter(
    (entry) => (entry.text || entry.extras.files) && (isNews(entry) || (recaps && wasSeen(entry))),
  );
  if (told.length === 0) return { missed: [] };

  const how = `${told.length > limits.missedEntries ? ", of which this is only the end" : ""}. Lines that start with "|" are what was said`;
  const opening = recaps
    ? note("Recap of this chat", `, since your memory of it was lost${how}`)
    : note("Meanwhile in this chat", `, unseen by you${how}`);
  const lines = told
    .slice(0, limits.missedEntries)
    .reverse()
    .map((entry) => formatForModel(entry, { settings, timeZone: timeZoneOf(settings, subject) }));
  return { missed: [opening, ...lines], recaps: recaps || undefined };
}

function wasUnseen({ author, state, reason }: ShownEntry): boolean {
  if (author === "person") return reason === "human";
  if (author === "owner") return reason === "own_message";
  if (author === "agent") return state === "withheld" || state === "dead" || state === "failed";
  return ON_A_SCREEN.has(state);
}

function wasSeen(entry: ShownEntry): boolean {
  return entry.kind === "text" && (entry.state === "forwarded" || ON_A_SCREEN.has(entry.state) || wasUnseen(entry));
}

async function lastTurnIn(sql: Sql, entries: ShownEntry[]): Promise<LastTurn | undefined> {
  // The order of storing, since a text that came late is dated before others.
  const [entry] = entries.filter(({ state }) => state === "forwarded").sort((a, b) => b.id - a.id);
  const head = entry?.message ? await headOfTurn(sql, await getMessage(sql, entry.message)) : undefined;
  return head?.progress ?? (entry && { madeAt: entry.at });
}

/** Only the answer to the last turn could show that, as when the Connector was given another agent. */
async function hasJustBeenReplaced(sql: Sql, { binding }: Conversation, talonChat: ChatId): Promise<boolean> {
  const [latest, former] = await latestSessions(sql, binding.id, talonChat);
  return Boolean(former && latest?.continuity === "reuse" && latest.firstEvent === latest.lastEvent);
}
