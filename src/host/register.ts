import type { Tenant } from "../config/schema.js";
import type { RegisterClusterRequest } from "../gen/talon/external/connectors_pb.js";
import { messageOf } from "../support/errors.js";
import { shorten } from "../support/text.js";
import { checkUrl } from "../support/url-guard.js";
import { canonicalRegistrationId, type Registration, registrationIdOf } from "../talon/registration.js";
import { checkIds, HttpError, malformed } from "./http.js";

export const PROTOCOL_VERSION = "v1";

/** Checks what Talon sent to register. Each refusal has its own name, since Talon shows it and never tries again. */
export function registrationFrom(request: RegisterClusterRequest, tenant: Tenant, provider: string): Registration {
  const { clusterId, namespace, connectorClass, callbackBaseUrl, callbackAuthKey, protocolVersion } = request;
  if (protocolVersion && protocolVersion !== PROTOCOL_VERSION) {
    const detail = `protocolVersion "${shorten(protocolVersion, 20)}" is not supported. This connector speaks ${PROTOCOL_VERSION}.`;
    throw new HttpError(400, "unsupported_protocol_version", detail);
  }
  checkIds({ registrationId: request.registrationId, namespace, connectorClass, callbackBaseUrl }, { clusterId });
  const expected = registrationIdOf(namespace, connectorClass);
  if (canonicalRegistrationId(request.registrationId) !== expected) {
    throw new HttpError(
      400,
      "registration_id_mismatch",
      `registrationId contradicts namespace and connectorClass, which give ${expected}.`,
    );
  }

  const callbackAuthKind = request.callbackAuthKind.toLowerCase() || "bearer";
  if (callbackAuthKind !== "bearer" && callbackAuthKind !== "hmac") {
    throw new HttpError(400, "unsupported_callback_auth_kind", "callbackAuthKind must be bearer or hmac.");
  }
  if (!callbackAuthKey) throw malformed("callbackAuthKey is required.");
  if (callbackAuthKind === "bearer" && !/^[\x20-\x7e]{1,8192}$/.test(callbackAuthKey)) {
    throw malformed("callbackAuthKey cannot be sent in a header: it must be up to 8192 printable ASCII characters.");
  }
  try {
    checkUrl(callbackBaseUrl, tenant.allowedHosts);
  } catch (error) {
    throw new HttpError(400, "callback_url_refused", `callbackBaseUrl is refused: ${messageOf(error)}.`);
  }

  const { registrationId } = request;
  const callback = { callbackBaseUrl, callbackAuthKind, callbackAuthKey } as const;
  return {
    tenant: tenant.id,
    provider,
    registrationId,
    clusterId,
    namespace,
    connectorClass,
    ...callback,
    registeredAt: Date.now(),
  };
}
