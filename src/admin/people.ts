/** The methods that are about one person, and how a request names that person. */

import type { Account } from "../accounts/context.js";
import { addressesOf, identityOf } from "../conversations/chat-id.js";
import { conversationWith } from "../conversations/conversation.js";
import { heldFrom } from "../conversations/people.js";
import { recordOptOut, undoAnyOptOut, undoRecordedOptOut } from "../operations/set-opt-out.js";
import { parseAddress } from "../provider/address.js";
import { getBinding } from "../store/bindings.js";
import { listChats } from "../store/chats.js";
import { flagsOf } from "../store/contact-flags.js";
import type { BindingId } from "../store/ids.js";
import { listMembers } from "../store/members.js";
import { type Person, personAt } from "../store/personal-data.js";
import { OPTED_OUT } from "../store/tables/conversations.js";
import { UserError } from "../support/errors.js";
import type { TalonLink } from "../talon/link.js";
import { describeChat } from "./chats.js";
import { accountNamed, type Methods, pageSize } from "./requests.js";
import type { AdminServices } from "./services.js";
import type { View } from "./view.js";

/** Takes an address in any spelling, a short code, or the id of a DM. */
function addressNamed({ settings }: Account, typed: string): string {
  const address = parseAddress(identityOf(settings, typed).subject) ?? /^\d{3,6}$/.exec(typed.trim())?.[0];
  if (address) return address;
  throw new UserError("That is not a number with + and its country code, a short code, or an e-mail address.");
}

/** The person across all of a tenant's accounts. The named account gives the tenant, and the region of a national number. */
export async function personNamed(
  directory: View,
  accountId: string,
  typed: string,
): Promise<{ person: Person; accounts: Account[] }> {
  const [first, ...others] = directory.accounts();
  const isOneTenant = first && others.every(({ binding }) => binding.tenant === first.binding.tenant);
  const named = !accountId && isOneTenant ? first : accountNamed(directory, accountId);
  const { tenant } = named.binding;
  const address = addressNamed(named, typed);
  const accounts = directory.accounts().filter(({ binding }) => binding.tenant === tenant);
  const addresses = [...new Set(accounts.flatMap(({ settings }) => addressesOf(settings, address)))];
  return { person: await personAt(directory.store.journal.sql, tenant, addresses), accounts };
}

/** An upload is known by its URI in Talon, or else by the token of a file in our journal. */
export const isInTalon = (ref: string): boolean => ref.includes("://");

export async function linkOf(directory: View, binding: BindingId): Promise<TalonLink> {
  const link = directory.link(await getBinding(directory.store.journal.sql, binding));
  if (!link) throw new UserError("Talon has not registered");
  return link;
}

export function peopleMethods({ directory, actor }: AdminServices): Methods<"getPerson" | "setOptOut"> {
  const { journal } = directory.store;
  const { sql } = journal;
  return {
    async getPerson({ accountId, address: typed }) {
      const account = accountNamed(directory, accountId);
      const { binding, settings } = account;
      const address = addressNamed(account, typed);
      const { decision, optedOut, erasedAt } = await flagsOf(sql, binding.id, address);
      const groups = (await listMembers(sql, [binding.id], { address })).map((each) => each.subject);
      const chats = await listChats(sql, { bindings: [binding.id], among: [address, ...groups], limit: pageSize(0) });
      return {
        ...{ address, name: settings.personAt.get(address)?.name, decision: decision ?? "", erasedAt: erasedAt ?? 0 },
        optedOut: optedOut ? (optedOut === OPTED_OUT.byPerson ? "person" : "staff") : "",
        held: (await heldFrom(sql, binding.id, [address])).length,
        chats: await Promise.all(chats.map(({ id }) => describeChat(sql, account, id))),
      };
    },

    async setOptOut({ accountId, address: typed, optedOut }) {
      const account = accountNamed(directory, accountId);
      const address = addressNamed(account, typed);
      const operation = optedOut ? recordOptOut : actor.scope === "admin" ? undoAnyOptOut : undoRecordedOptOut;
      await journal.write(async (tx) => operation(tx, actor, await conversationWith(tx, account, address)));
      return { count: 1 };
    },
  };
}
