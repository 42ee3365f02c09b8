/** Finds the Sessions that Talon has made for an account's chats. */

import type { Account } from "../accounts/context.js";
import type { ChatId } from "../store/ids.js";
import { knownAgents, sessionsIn } from "../store/sessions.js";
import type { Sql } from "../store/sql.js";
import { isEventOfAccount } from "../talon/event-id.js";
import { orNothing } from "../talon/failure.js";
import type { TalonLink } from "../talon/link.js";
import { connectorAgents, sessionsByChat } from "../talon/sessions.js";
import type { Agent, SessionRef } from "../talon/transcript.js";

export async function agentsOf(sql: Sql, link: TalonLink, { binding }: Account): Promise<Agent[]> {
  const agents = [...(await knownAgents(sql, binding.id)), ...((await orNothing(connectorAgents(link))) ?? [])];
  return [...new Map(agents.map((each) => [`${each.namespace}/${each.agent}`, each])).values()];
}

/** Also those that we no longer remember. Never one that a Connector pins, nor another account's with the same chat id. */
export async function sessionsMadeFor(
  sql: Sql,
  link: TalonLink,
  account: Account,
  isChat: (chat: ChatId) => boolean,
): Promise<SessionRef[]> {
  const found: SessionRef[] = [];
  for (const agent of await agentsOf(sql, link, account)) {
    for (const [chat, sessions] of await sessionsByChat(link, agent)) {
      if (!isChat(chat)) continue;
      const known = (await sessionsIn(sql, account.binding.id, [chat])).map(({ id }) => id);
      found.push(
        ...sessions.filter(
          ({ id, firstEvent }) => known.includes(id) || isEventOfAccount(firstEvent, account.settings.id),
        ),
      );
    }
  }
  return found;
}
