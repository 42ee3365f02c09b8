import type { AccountSettings } from "../config/account.js";
import type { Owner } from "../store/bindings.js";
import { registrationIdOf } from "../talon/registration.js";

export function ownerOf({ provider, tenant, namespace, connectorClass }: AccountSettings): Owner {
  return { provider, tenant, registrationId: registrationIdOf(namespace, connectorClass) };
}
