/** Turns Talon's word for which Session is calling into a short-lived token, and that token into a conversation. */

import { decodeJwt } from "jose";
import type { Account } from "../accounts/context.js";
import type { Directory } from "../accounts/directory.js";
import { chatsIn, conversationById, detailsOf } from "../conversations/conversation.js";
import type { BindingId } from "../store/ids.js";
import { conversationsOfSession } from "../store/turns.js";
import { messageOf, UserError } from "../support/errors.js";
import { MINUTE } from "../support/time.js";
import { type CallingSession, verifyCaller } from "../talon/caller.js";
import type { TalonLink } from "../talon/link.js";
import type { CallingChat } from "./call.js";

const TOKEN_MS = 5 * MINUTE;

export interface Grant {
  session: CallingSession;
  /** The accounts whose own Talon vouched for it. */
  bindings: BindingId[];
  expiresAt: number;
}

export function accountsUnder(directory: Directory, { bindings }: Grant): Account[] {
  return directory.accounts().filter(({ binding }) => bindings.includes(binding.id));
}

/** Throws with why the assertion is not believed. */
export async function grantFor(directory: Directory, tenant: string, assertion: string): Promise<Grant> {
  const claimed = String(decodeJwt(assertion)["talon:ns"]);
  const byLink = new Map<TalonLink, BindingId[]>();
  for (const { binding, settings } of directory.accounts()) {
    // A Connector may sit in a namespace below its class's.
    const isInReach =
      binding.tenant === tenant && settings.tools.length > 0 && `${claimed}:`.startsWith(`${settings.namespace}:`);
    const link = isInReach && directory.link(binding);
    if (link) byLink.set(link, [...(byLink.get(link) ?? []), binding.id]);
  }
  let session: CallingSession | undefined;
  let cause: string = "no account with tools is registered for this namespace";
  const bindings: BindingId[] = [];
  for (const [link, ids] of byLink) {
    try {
      session = await verifyCaller(link, assertion);
      bindings.push(...ids);
    } catch (error) {
      cause = messageOf(error);
    }
  }
  if (!session) throw new Error(cause);
  return { session, bindings, expiresAt: Date.now() + TOKEN_MS };
}

export function tokenFor({ sealer }: Directory, grant: Grant): string {
  return sealer.seal(JSON.stringify({ grant }));
}

export function grantIn({ sealer }: Directory, token: string): Grant | undefined {
  try {
    const { grant } = JSON.parse(sealer.open(token)) as { grant: Grant };
    return grant.expiresAt > Date.now() ? grant : undefined;
  } catch {
    return undefined;
  }
}

/** Looked up at each call, since a token is kept for a while and an account can change owner meanwhile. */
export async function callerOf(directory: Directory, grant: Grant): Promise<CallingChat> {
  const { sql } = directory.store.journal;
  const accounts = accountsUnder(directory, grant);
  // Also those without tools, whose senders could otherwise steer a Session that they share.
  const neighbours = directory.bindings
    .filter(({ tenant }) => tenant === accounts[0]?.binding.tenant)
    .map(({ id }) => id);
  const [served, another] = await conversationsOfSession(sql, grant.session.id, neighbours);
  if (another) throw new UserError("Several iMessage chats share this Session, so these tools do not work in it.");
  const account = accounts.find(({ binding }) => binding.id === served?.binding);
  const conversation = served && account && (await conversationById(sql, account, served.conversation));
  if (!conversation) throw new UserError("This Session is no iMessage conversation, so these tools do not work in it.");
  return {
    ...conversation,
    session: grant.session,
    details: detailsOf(conversation.stored),
    chats: await chatsIn(sql, conversation),
  };
}
