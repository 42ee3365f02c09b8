import { Code, ConnectError, type Interceptor } from "@connectrpc/connect";
import { fastifyConnectPlugin } from "@connectrpc/connect-fastify";
import { type FastifyInstance, fastify } from "fastify";
import { AlreadyConnectedError, EnrolmentError } from "../accounts/enrol.js";
import { AdminService } from "../gen/talon_imessage/admin/v1/admin_pb.js";
import { StaleError } from "../store/journal.js";
import { messageOf, UserError } from "../support/errors.js";
import { limits } from "../support/limits.js";
import { redact } from "../support/redact.js";
import { accountMethods } from "./accounts.js";
import { messageMethods } from "./messages.js";
import { peopleMethods } from "./people.js";
import type { AdminServices } from "./services.js";

const ENROLMENT_CODES = {
  invalid_account: Code.InvalidArgument,
  credentials_refused: Code.InvalidArgument,
  account_exists: Code.AlreadyExists,
  not_found: Code.NotFound,
  read_only: Code.FailedPrecondition,
};

function codeOf(error: unknown): Code {
  if (error instanceof EnrolmentError) return ENROLMENT_CODES[error.code];
  if (error instanceof AlreadyConnectedError) return Code.AlreadyExists;
  if (error instanceof StaleError) return Code.Aborted;
  return error instanceof UserError ? Code.InvalidArgument : Code.Internal;
}

const explainErrors: Interceptor = (next) => (request) =>
  next(request).catch((error: unknown) => {
    throw error instanceof ConnectError ? error : new ConnectError(redact(messageOf(error)), codeOf(error));
  });

/** The admin API. It never listens: the host checks the token and hands requests over. */
export async function adminApp(services: AdminServices): Promise<FastifyInstance> {
  const app = fastify();
  const methods = { ...accountMethods(services), ...peopleMethods(services), ...messageMethods(services) };
  await app.register(fastifyConnectPlugin, {
    routes: (router) => router.service(AdminService, methods),
    interceptors: [explainErrors],
    readMaxBytes: limits.bodyBytes,
    jsonOptions: { alwaysEmitImplicit: true },
  });
  await app.ready();
  return app;
}
