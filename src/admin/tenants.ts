import type { MessageInitShape } from "@bufbuild/protobuf";
import { previousKeyUses } from "../accounts/key-use.js";
import type { Tenant } from "../config/schema.js";
import type { TenantSchema } from "../gen/talon_imessage/admin/v1/admin_pb.js";
import { refusal, UserError } from "../support/errors.js";
import { NOT_REGISTERED } from "../talon/registration.js";
import { describeWebhooks } from "./events.js";
import { accountNamed, type Methods } from "./requests.js";
import type { AdminServices } from "./services.js";
import type { View } from "./view.js";

export async function describeTenant({ store }: View, tenant: Tenant): Promise<MessageInitShape<typeof TenantSchema>> {
  const { id, callbackUrl, callbackTransport, allowedHosts, isAdded } = tenant;
  return {
    id,
    callbackUrl,
    callbackTransport,
    allowedHosts,
    fromConfig: !isAdded,
    webhooks: await describeWebhooks(store.journal.sql, tenant),
    previousKeysUsedAt: await previousKeyUses(store.journal.sql, tenant),
  };
}

export function tenantMethods({
  directory,
  tenancy,
  reloader,
}: AdminServices): Methods<
  "listTenants" | "addTenant" | "updateTenant" | "removeTenant" | "reload" | "reseal" | "setTalonKey"
> {
  return {
    async listTenants() {
      await directory.refresh();
      return { tenants: await Promise.all(directory.tenants.map((tenant) => describeTenant(directory, tenant))) };
    },
    addTenant: async ({ tenant }) => describeTenant(directory, await tenancy.add(tenant)),
    updateTenant: async ({ tenant = {} }) => describeTenant(directory, await tenancy.update(tenant)),
    removeTenant: async ({ id, purge: purges }) => ({ count: await tenancy.remove(id, { purges }) }),
    reload: () => reloader.reload(),
    reseal: async () => ({ count: await directory.reseal() }),

    async setTalonKey({ accountId, apiKey }) {
      await directory.refresh();
      const link = directory.link(accountNamed(directory, accountId).binding);
      if (!link) throw refusal(NOT_REGISTERED, "wrong_state");
      if (!/^[!-~]{1,8192}$/.test(apiKey)) throw new UserError("That is not an API key of Talon's.");
      await directory.keepLastingKey(link.registration, apiKey);
      return { count: 1 };
    },
  };
}
