import type { AccountSettings } from "../config/account.js";
import type { Monitor } from "../monitor/monitor.js";
import type { Connection, Identity } from "../provider/contract.js";
import { ProviderError } from "../provider/problem.js";
import { type Binding, bindingOfIdentity, handOverCursors, retireBinding, updateBinding } from "../store/bindings.js";
import { takeTurn } from "../store/migrations.js";
import type { Sql } from "../store/sql.js";
import type { Directory } from "./directory.js";

export async function connectTo(settings: AccountSettings): Promise<Connection> {
  return settings.plugin.connect(settings.own);
}

/** Proves an account's credentials on a connection of its own. */
export async function identify(settings: AccountSettings): Promise<Identity> {
  const connection = await connectTo(settings);
  try {
    return await connection.identify();
  } finally {
    await connection.close();
  }
}

const TAKEN = {
  reason: "provider_account_already_connected",
  detail: "Another account here is already connected to the same identity at the provider.",
  remedy: "Remove one of the two accounts.",
};
export const REMOVED = { reason: "account_removed", detail: "The account was removed." };

/** Who holds an identity. Other claims wait until this transaction ends. */
export async function holderOf(tx: Sql, provider: string, identity: string): Promise<Binding | undefined> {
  await takeTurn(tx);
  return bindingOfIdentity(tx, provider, identity);
}

/** An account that was taken out of the config file gives up its id and its identity to whoever asks. */
export function hasLeftConfig({ config }: Directory, { record, accountId }: Binding): boolean {
  return !record && !config.accounts.some(({ id }) => id === accountId);
}

/**
 * Two accounts on one identity would each answer every text, so the second is kept from working.
 * One that was only renamed in the config goes on from its old cursor.
 */
export async function claimIdentity(
  { directory, monitor }: { directory: Directory; monitor: Monitor },
  binding: Binding,
  identity: string,
): Promise<void> {
  if (binding.identity === identity) return;
  const { taken, predecessor, abandoned } = await directory.store.journal.write(async (tx) => {
    const holder = await holderOf(tx, binding.provider, identity);
    const predecessor = holder?.id === binding.id ? undefined : holder;
    if (predecessor && !hasLeftConfig(directory, predecessor)) return { taken: true };
    const abandoned = predecessor && (await retireBinding(tx, predecessor.id, REMOVED));
    if (predecessor) await handOverCursors(tx, predecessor.id, binding.id);
    await updateBinding(tx, binding.id, { identity, historyFrom: predecessor && binding.createdAt });
    return { predecessor, abandoned };
  });
  if (taken) throw new ProviderError(TAKEN);
  if (!predecessor) return;
  binding.historyFrom = binding.createdAt;
  monitor.deadLetters(predecessor.accountId, { reason: REMOVED.reason, count: abandoned });
}
