import type { AccountSettings } from "../config/account.js";
import type { RegistrationKey } from "../store/bindings.js";
import { registrationIdOf } from "../talon/registration.js";

export function registrationKeyOf({ provider, tenant, namespace, connectorClass }: AccountSettings): RegistrationKey {
  return { provider, tenant, registrationId: registrationIdOf(namespace, connectorClass) };
}
