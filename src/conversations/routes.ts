import type { AccountSettings } from "../config/account.js";
import type { Route, Target } from "../config/routes.js";
import { parseTargetId } from "../config/routes.js";
import { flagsOf } from "../store/contact-flags.js";
import type { Sql } from "../store/sql.js";
import { addressesOf } from "./chat-id.js";
import type { Conversation } from "./conversation.js";

/** Where a conversation is routed: by `SetRoute`, or else by the config. Undefined for the account's default. */
export async function targetOf(
  sql: Sql,
  conversation: Conversation,
  line: string | undefined,
): Promise<Target | undefined> {
  const { binding, settings, subject } = conversation;
  let { route } = conversation;
  // An address may have been added to the person since their route was set.
  for (const other of addressesOf(settings, subject))
    if (other !== subject) route ??= (await flagsOf(sql, binding.id, other)).route;
  if (route) return parseTargetId(route);
  const matches = ({ subjects, onlyDms, line: only = line }: Route): boolean =>
    (subjects?.includes(subject) ?? true) && (!onlyDms || conversation.kind === "dm") && only === line;
  return settings.routes.find(matches)?.target;
}

/** Every target that an account has a route to. `set` are the ids that `SetRoute` has stored. */
export function targetsOf({ routes }: AccountSettings, set: string[]): Target[] {
  return [...routes.map(({ target }) => target), ...set.map(parseTargetId)];
}
