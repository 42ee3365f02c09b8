import { Code, ConnectError, type Interceptor } from "@connectrpc/connect";
import { fastifyConnectPlugin } from "@connectrpc/connect-fastify";
import type { FastifyInstance } from "fastify";
import { AdminService } from "../gen/talon_imessage/admin/v1/admin_pb.js";
import { StaleError } from "../store/journal.js";
import { messageOf, type RefusalKind, UserError } from "../support/errors.js";
import { limits } from "../support/limits.js";
import { redact } from "../support/redact.js";
import { accountMethods } from "./accounts.js";
import { chatMethods } from "./chats.js";
import { deadLetterMethods } from "./dead-letters.js";
import { draftMethods } from "./drafts.js";
import { entryMethods } from "./entries.js";
import { fileMethods } from "./files.js";
import { messageMethods } from "./messages.js";
import { peopleMethods } from "./people.js";
import { scheduleMethods } from "./schedules.js";
import { sendMethods } from "./send.js";
import { senderMethods } from "./senders.js";
import type { AdminServices } from "./services.js";

const CODES: Record<RefusalKind, Code> = {
  invalid: Code.InvalidArgument,
  unauthenticated: Code.Unauthenticated,
  forbidden: Code.PermissionDenied,
  not_found: Code.NotFound,
  exists: Code.AlreadyExists,
  wrong_state: Code.FailedPrecondition,
  too_large: Code.ResourceExhausted,
  too_many: Code.ResourceExhausted,
  unavailable: Code.Unavailable,
};

const explainErrors: Interceptor = (next) => (request) =>
  next(request).catch((error: unknown) => {
    if (error instanceof ConnectError) throw error;
    if (error instanceof UserError) throw new ConnectError(error.message, CODES[error.kind]);
    throw new ConnectError(redact(messageOf(error)), error instanceof StaleError ? Code.Aborted : Code.Internal);
  });

/** Mounts the admin API. Checking the token is up to the host. */
export async function adminApi(app: FastifyInstance, services: AdminServices): Promise<void> {
  const methods = {
    ...accountMethods(services),
    ...senderMethods(services),
    ...chatMethods(services),
    ...entryMethods(services),
    ...fileMethods(services),
    ...draftMethods(services),
    ...peopleMethods(services),
    ...messageMethods(services),
    ...deadLetterMethods(services),
    ...sendMethods(services),
    ...scheduleMethods(services),
  };
  await app.register(fastifyConnectPlugin, {
    routes: (router) => router.service(AdminService, methods),
    interceptors: [explainErrors],
    // Room for a file in JSON.
    readMaxBytes: Math.ceil((limits.fileBytes * 4) / 3) + limits.bodyBytes,
    jsonOptions: { alwaysEmitImplicit: true },
  });
}
