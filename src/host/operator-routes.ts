import type { FastifyInstance, FastifyRequest } from "fastify";
import { AlreadyConnectedError } from "../accounts/enrol.js";
import { accountState } from "../admin/account-state.js";
import { readBacklogs } from "../admin/backlogs.js";
import { adminApi } from "../admin/rpc.js";
import type { AdminServices } from "../admin/services.js";
import type { Gatekeeper } from "./auth.js";
import { consoleRoutes } from "./console-routes.js";
import { jsonBody, malformed } from "./http.js";

/** What the operator uses. Only the console's static files are open. */
export function operatorRoutes(app: FastifyInstance, services: AdminServices & { gatekeeper: Gatekeeper }): void {
  const { directory, enrolment, gatekeeper, monitor } = services;
  const withAdminToken = {
    onRequest: async (request: FastifyRequest): Promise<void> => gatekeeper.requireAdmin(request),
  };

  app.post("/v1/accounts", withAdminToken, async (request, reply) => {
    const { transfer = false, ...entry } = jsonBody(request);
    if (typeof transfer !== "boolean") throw malformed("transfer must be true or false.");
    try {
      const id = await enrolment.add(entry, transfer);
      const { provider, tenant, registrationId } = directory.account(id)?.binding ?? {};
      return reply.status(201).send({ id, provider, tenant, registrationId });
    } catch (error) {
      if (!(error instanceof AlreadyConnectedError)) throw error;
      const { transferSupported } = error;
      return reply
        .status(409)
        .send({ error: "provider_account_already_connected", providerAccountStatus: "connected", transferSupported });
    }
  });

  app.get("/metrics", withAdminToken, async (_request, reply) => {
    await services.isReady();
    const backlogs = await readBacklogs(directory);
    const accounts = directory.bindings.map((binding) => ({
      id: binding.accountId,
      ...accountState(directory, binding),
    }));
    const text = await monitor.metrics.render({ accounts, backlogs });
    return reply.type(monitor.metrics.contentType).send(text);
  });

  app.register(async (scope) => {
    scope.addHook("onRequest", withAdminToken.onRequest);
    await adminApi(scope, services);
  });
  app.register(async (scope) => consoleRoutes(scope, directory));
}
