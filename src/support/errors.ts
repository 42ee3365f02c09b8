/** A mistake that the operator can put right. It is shown as its message alone, with no stack trace. */
export class UserError extends Error {
  override readonly name: string = "UserError";
}

/** Only ever log this, never the error itself: HTTP clients hang credentials on their errors. */
export function messageOf(error: unknown): string {
  if (!(error instanceof Error)) return String(error);
  // An RPC error's own message begins with its code in brackets.
  if ("rawMessage" in error && error.rawMessage) return String(error.rawMessage);
  return error.message || systemCodeOf(error) || error.name;
}

/** The system's code, such as ECONNREFUSED, from an error or from what caused it. */
export function systemCodeOf(error: unknown): string | undefined {
  if (!(error instanceof Error)) return undefined;
  if ("code" in error && typeof error.code === "string") return error.code;
  return systemCodeOf(error.cause);
}

const NEVER_CONNECTED = new Set(["ECONNREFUSED", "ENOTFOUND", "EAI_AGAIN", "EHOSTUNREACH", "ENETUNREACH", "EHOSTDOWN"]);

/** True when no connection was made, so the other side certainly did not act on the request. */
export function neverConnected(error: unknown): boolean {
  if (!(error instanceof Error)) return false;
  // A route can also vanish under an open connection, with the same codes, after the request has left.
  const whileOpen = "syscall" in error && (error.syscall === "read" || error.syscall === "write");
  if (whileOpen) return false;
  if (error.cause instanceof Error) return neverConnected(error.cause);
  return NEVER_CONNECTED.has(systemCodeOf(error) ?? "");
}
