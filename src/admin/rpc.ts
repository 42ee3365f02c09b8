import {
  Code,
  ConnectError,
  createContextKey,
  createContextValues,
  type HandlerContext,
  type Interceptor,
} from "@connectrpc/connect";
import { fastifyConnectPlugin } from "@connectrpc/connect-fastify";
import type { FastifyInstance, FastifyRequest } from "fastify";
import { AdminService } from "../gen/talon_imessage/admin/v1/admin_pb.js";
import { StaleError } from "../store/journal.js";
import { UnavailableError, UnreachableError } from "../store/sql.js";
import { messageOf, type RefusalKind, UserError } from "../support/errors.js";
import { limits } from "../support/limits.js";
import { redact } from "../support/redact.js";
import { atMost, SECOND } from "../support/time.js";
import { ACCESS, type Caller, type MethodName, requireAccess } from "./access.js";
import { accountMethods } from "./accounts.js";
import { actorFor, auditMethods } from "./audit.js";
import { chatMethods } from "./chats.js";
import { deadLetterMethods } from "./dead-letters.js";
import { draftMethods } from "./drafts.js";
import { eraseMethods } from "./erase-person.js";
import { eventMethods } from "./events.js";
import { exportMethods } from "./export-person.js";
import { fileMethods } from "./files.js";
import { messageMethods } from "./messages.js";
import { peopleMethods } from "./people.js";
import { recordMethods } from "./record.js";
import { scheduleMethods } from "./schedules.js";
import { sendMethods } from "./send.js";
import { senderMethods } from "./senders.js";
import type { HostServices } from "./services.js";
import { tenantMethods } from "./tenants.js";
import { tokenMethods } from "./tokens.js";
import { usageMethods } from "./usage.js";
import { View } from "./view.js";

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
    const code =
      error instanceof UnavailableError ? Code.Unavailable : error instanceof StaleError ? Code.Aborted : Code.Internal;
    throw new ConnectError(redact(messageOf(error)), code);
  });

const SLOW_CALL_MS = 4 * SECOND;

const GROUPS = [
  accountMethods,
  senderMethods,
  chatMethods,
  recordMethods,
  fileMethods,
  draftMethods,
  peopleMethods,
  exportMethods,
  eraseMethods,
  messageMethods,
  deadLetterMethods,
  sendMethods,
  scheduleMethods,
  tenantMethods,
  tokenMethods,
  auditMethods,
  usageMethods,
  eventMethods,
];

/** The one way to a method: it checks the caller's access, shows the method only what they may see, and keeps the audit log. */
export async function invoke(host: HostServices, caller: Caller, name: MethodName, request: object): Promise<unknown> {
  requireAccess(caller, ACCESS[name]);
  const directory = new View(host.directory, caller.tenant);
  const actor = actorFor(directory, caller, name, { ...request });
  const methods: Record<MethodName, (request: object) => unknown> = Object.assign(
    {},
    ...GROUPS.map((group) => group({ ...host, directory, caller, actor })),
  );
  const response = await methods[name](request);
  await actor.finish(response);
  return response;
}

/** A frozen database keeps its connections open. Some calls are slow by nature, so a write tells the two apart. */
async function unlessFrozen<Result>({ directory }: HostServices, work: Promise<Result>): Promise<Result> {
  const { shared, journal } = directory.store;
  const ended = work.then(
    () => true,
    () => true,
  );

  while (shared && !(await atMost(SLOW_CALL_MS, ended)))
    if (!(await Promise.race([ended, journal.canWrite()])))
      throw new UnreachableError("PostgreSQL does not answer in time.");
  return work;
}

/** Mounts the admin API. Finding out who is calling is up to the host. */
export async function adminApi(
  app: FastifyInstance,
  services: HostServices,
  callerOf: (request: FastifyRequest) => Caller,
): Promise<void> {
  const key = createContextKey<Caller | undefined>(undefined);
  const methods = AdminService.methods.map(({ localName }) => [
    localName,
    (request: object, { values }: HandlerContext) => {
      const work = invoke(services, values.get(key) as Caller, localName as MethodName, request);
      // Status has an answer of its own for a store that fails.
      return localName === "getStatus" ? work : unlessFrozen(services, work);
    },
  ]);
  await app.register(fastifyConnectPlugin, {
    routes: (router) => router.service(AdminService, Object.fromEntries(methods)),
    contextValues: (request) => createContextValues().set(key, callerOf(request)),
    interceptors: [explainErrors],
    // Room for a file in JSON.
    readMaxBytes: Math.ceil((limits.fileBytes * 4) / 3) + limits.bodyBytes,
    // A misspelt field would otherwise be dropped, and with it a send's time or a token's tenant.
    jsonOptions: { alwaysEmitImplicit: true, ignoreUnknownFields: false },
  });
}
