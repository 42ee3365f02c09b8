/** Finds the Sessions that Talon has made for an account's chats. */

import type { Account } from "../accounts/context.js";
import type { ChatId } from "../store/ids.js";
import type { Sql } from "../store/sql.js";
import type { RecentSessions } from "../store/turns.js";
import { recentSessions } from "../store/turns.js";
import { isEventOfAccount } from "../talon/event-id.js";
import { orNothing } from "../talon/failure.js";
import type { TalonLink } from "../talon/link.js";
import type { SessionOrigin } from "../talon/sessions.js";
import { connectorAgents, sessionsByChat } from "../talon/sessions.js";
import type { Agent, SessionRef } from "../talon/transcript.js";
import type { Conversation } from "./conversation.js";

async function agentsIn(link: TalonLink, used: Agent[]): Promise<Agent[]> {
  const agents = [...used, ...((await orNothing(connectorAgents(link))) ?? [])];
  return [...new Map(agents.map(({ namespace, agent }) => [`${namespace}/${agent}`, { namespace, agent }])).values()];
}

/** Those that may have a Session of this conversation. */
export async function agentsOf(sql: Sql, link: TalonLink, { binding, id }: Conversation): Promise<Agent[]> {
  return agentsIn(link, await recentSessions(sql, binding.id, [id]));
}

/** Also those that we no longer remember. Never one that a Connector pins, nor another account's with the same chat id. */
export async function sessionsMadeFor(
  link: TalonLink,
  { settings }: Account,
  { isChat, used }: { isChat(chat: ChatId): boolean; used: RecentSessions },
): Promise<SessionRef[]> {
  const isOurs = ({ id, firstEvent }: SessionOrigin): boolean =>
    used.some(({ session }) => session === id) || isEventOfAccount(firstEvent, settings.id);
  const found: SessionRef[] = [];
  for (const agent of await agentsIn(link, used))
    for (const [chat, sessions] of await sessionsByChat(link, agent))
      if (isChat(chat)) found.push(...sessions.filter(isOurs));
  return found;
}
