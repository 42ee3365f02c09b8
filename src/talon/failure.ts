import type { Problem } from "../provider/problem.js";
import { REREGISTER } from "./registration.js";

/** Every way in which a call to Talon fails, each with one meaning. */
const REMEDIES = {
  /** No answer from Talon. The call may have been cut after it arrived. */
  talon_unreachable: "Check that Talon is running, and that its callback URL can be reached from here.",
  /** Something answered, but it does not serve this call over this transport. */
  talon_unsupported: "Check the tenant's callbackTransport, and that any proxy before Talon passes gRPC.",
  callback_key_refused: REREGISTER,
  /** The class is missing or not Ready, or the consumer is broken. It can heal. */
  talon_not_ready:
    "Check that the ConnectorClass is Ready, and that the Connector's agent, Channel or Workflow exists.",
  /** The same request will never succeed. */
  talon_refused: undefined,
  /** The conversation's first message was cut, and Talon will never give it a Session. */
  talon_wedged: undefined,
  /** Talon failed part-way, and may or may not have kept the message. */
  talon_error: "Look in Talon's log for the cause.",
};

export type FailureKind = keyof typeof REMEDIES;

export class TalonError extends Error {
  override readonly name = "TalonError";

  constructor(
    readonly kind: FailureKind,
    message: string,
    /** `talon`: Talon itself said so. `nothing`: no connection was made. `other`: anything in between. */
    readonly heardFrom: "talon" | "nothing" | "other" = "talon",
  ) {
    super(message);
  }

  get problem(): Problem {
    return { reason: this.kind, detail: this.message, remedy: REMEDIES[this.kind] };
  }

  /** Whether every chat of the registration would fail in the same way. */
  get isOutage(): boolean {
    return (
      this.kind === "talon_unreachable" || this.kind === "talon_unsupported" || this.kind === "callback_key_refused"
    );
  }

  /** Whether the same call may well succeed a moment later. */
  get isPassing(): boolean {
    return this.kind === "talon_unreachable" || this.kind === "talon_error";
  }
}
