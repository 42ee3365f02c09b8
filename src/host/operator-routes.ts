import { readFile } from "node:fs/promises";
import type { FastifyInstance, FastifyReply, FastifyRequest } from "fastify";
import { AlreadyConnectedError, EnrolmentError } from "../accounts/enrol.js";
import { accountState } from "../admin/account-state.js";
import { readBacklogs } from "../admin/backlogs.js";
import type { AdminServices } from "../admin/services.js";
import { SettingsError } from "../config/issues.js";
import type { Gatekeeper } from "./auth.js";
import { HttpError, jsonBody, malformed } from "./http.js";

const ENROLMENT_STATUS = {
  invalid_account: 400,
  credentials_refused: 400,
  account_exists: 409,
  not_found: 404,
  read_only: 409,
};
const CONSOLE_TYPES: Record<string, string> = { html: "text/html", css: "text/css", js: "text/javascript" };
const CONSOLE_POLICY =
  "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'";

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
      if (error instanceof SettingsError) throw new HttpError(400, "invalid_account", error.message);
      if (error instanceof EnrolmentError) throw new HttpError(ENROLMENT_STATUS[error.code], error.code, error.message);
      if (!(error instanceof AlreadyConnectedError)) throw error;
      const { transferSupported } = error;
      return reply
        .status(409)
        .send({ error: "provider_account_already_connected", providerAccountStatus: "connected", transferSupported });
    }
  });

  app.get("/metrics", withAdminToken, async (_request, reply) => {
    const [backlogs] = await Promise.all([readBacklogs(directory), services.isReady()]);
    const accounts = directory.bindings.map((binding) => ({
      id: binding.accountId,
      ...accountState(directory, binding),
    }));
    const text = await monitor.metrics.render({ accounts, backlogs });
    return reply.type(monitor.metrics.contentType).send(text);
  });

  // The RPC stack is heavy and most hosts seldom use it, so it is a second app, built at the first call.
  let rpc: Promise<FastifyInstance> | undefined;
  const handOver = async (request: FastifyRequest, reply: FastifyReply): Promise<void> => {
    rpc ??= import("../admin/rpc.js").then(({ adminApp }) => adminApp(services));
    const admin = await rpc;
    reply.hijack();
    admin.routing(request.raw, reply.raw);
  };
  app.post(
    "/talon_imessage.admin.v1.AdminService/:method",
    { onRequest: [withAdminToken.onRequest, handOver] },
    () => {},
  );

  for (const url of ["/console", "/console/:file"]) {
    app.get<{ Params: { file?: string } }>(url, async (request, reply) => {
      if (request.params.file === "") return reply.redirect("../console");
      const [name, extension = ""] = /^[a-z-]+\.(html|css|js)$/.exec(request.params.file ?? "index.html") ?? [];
      const content =
        name && (await readFile(new URL(`../admin/console/${name}`, import.meta.url)).catch(() => undefined));
      if (!content) return reply.callNotFound();
      const headers = {
        "content-security-policy": CONSOLE_POLICY,
        "x-content-type-options": "nosniff",
        "cache-control": "no-cache",
      };
      return reply.headers(headers).type(`${CONSOLE_TYPES[extension]}; charset=utf-8`).send(content);
    });
  }
}
