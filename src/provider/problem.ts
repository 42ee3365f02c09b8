/** Something that is wrong, in words for the operator. It must not hold a secret or a message's text. */
export interface Problem {
  /** For machines, in snake case: `bad_credentials`, `unreachable`. */
  reason: string;
  detail: string;
  remedy?: string;
  /** The credentials are refused, so the account is `revoked` rather than `degraded`. */
  revoked?: boolean;
  /** The provider cannot be reached at all. While a pull says so, no send is risked. */
  down?: boolean;
}

/** What a plugin throws. The core shows the problem as the account's status, and tries again. */
export class ProviderError extends Error {
  override readonly name = "ProviderError";

  constructor(readonly problem: Problem) {
    super(problem.detail);
  }
}

/** Goes by name, since a plugin may have its own copy of this module. */
export function problemOf(error: unknown): Problem {
  if (error instanceof Error && error.name === "ProviderError") return (error as ProviderError).problem;
  return { reason: "unexpected_error", detail: error instanceof Error ? error.message : String(error) };
}
