import type { AccountSettings } from "../config/account.js";
import type { Connection, Identity } from "../provider/contract.js";
import { ProviderError } from "../provider/problem.js";
import { type Binding, bindingOfIdentity, retireBinding, updateBinding } from "../store/bindings.js";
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

/** Who holds an identity. An account that was taken out of the config file gives it up. */
export async function holderOf(
  tx: Sql,
  directory: Directory,
  { provider, identity }: { provider: string; identity: string },
): Promise<Binding | undefined> {
  await takeTurn(tx);
  const holder = await bindingOfIdentity(tx, provider, identity);
  if (!holder || holder.record || directory.config.accounts.some(({ id }) => id === holder.accountId)) return holder;
  await retireBinding(tx, holder.id, { reason: "account_removed", detail: "The account was taken out of the config." });
  return undefined;
}

/** Two accounts on one identity would each answer every text, so the second is kept from working. */
export async function claimIdentity(directory: Directory, binding: Binding, identity: string): Promise<void> {
  if (binding.identity === identity) return;
  const claimed = await directory.store.journal.write(async (tx) => {
    const holder = await holderOf(tx, directory, { provider: binding.provider, identity });
    if (!holder) await updateBinding(tx, binding.id, { identity });
    return !holder || holder.id === binding.id;
  });
  if (claimed) return;
  throw new ProviderError({
    reason: "provider_account_already_connected",
    detail: "Another account here is already connected to the same identity at the provider.",
    remedy: "Remove one of the two accounts.",
  });
}
