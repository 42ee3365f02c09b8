import type { Direction } from "../store/tables.js";
import type { Logger } from "../support/log.js";
import type { Timings } from "../support/time.js";
import { type Alert, Alerts, type AlertTarget } from "./alerts.js";
import { Metrics } from "./metrics.js";
import { WrongKeys } from "./wrong-keys.js";

/** The one place that tells the operator what happened: in the log, in metrics and by alert. */
export class Monitor {
  readonly wrongKeys: WrongKeys;
  readonly metrics = new Metrics();
  private readonly alerts: Alerts;

  constructor(
    readonly log: Logger,
    /** Asked each time, since a reload can change both. */
    private readonly host: { alertTarget(): AlertTarget; tenantOf(account: string): string },
    timings: Timings,
  ) {
    this.wrongKeys = new WrongKeys(log);
    this.alerts = new Alerts(host.alertTarget, timings, log);
  }

  count(account: string, direction: Direction, outcome: string, count = 1): void {
    this.metrics.messages.inc({ account, tenant: this.host.tenantOf(account), direction, outcome }, count);
  }

  handedOn(
    account: string,
    { id, direction, createdAt }: { id: number; direction: Direction; createdAt: number },
  ): void {
    const outcome = direction === "in" ? "forwarded" : "sent";
    this.count(account, direction, outcome);
    this.metrics.delay.observe(
      { account, tenant: this.host.tenantOf(account), direction },
      (Date.now() - createdAt) / 1000,
    );
    this.log.debug({ account, message: id }, outcome);
  }

  failedAttempt(account: string, { id, direction }: { id: number; direction: Direction }, reason: string): void {
    this.metrics.attempts.inc({ account, tenant: this.host.tenantOf(account), direction, reason });
    this.log.debug({ account, message: id, reason }, "an attempt failed");
  }

  /** The alert gives the reason alone: the detail is another system's words, which could quote the message. */
  deadLetters(
    account: string,
    { direction, reason, count = 1 }: { direction?: Direction; reason: string; count?: number },
  ): void {
    if (count === 0) return;
    if (direction) this.count(account, direction, "dead", count);
    const detail = `${count === 1 ? "A message" : `${count} messages`} could not be handed on (${reason}).`;
    const remedy = "See `talon-imessage messages list --state dead`, then retry or drop.";
    this.alert({ kind: "dead_letter", subject: account, reason, detail, remedy }, count);
  }

  alert(alert: Alert, count = 1): void {
    const { kind, subject, reason, detail, remedy } = alert;
    this.log[kind === "account_recovered" ? "info" : "warn"]({ kind, subject, reason, remedy }, detail);
    this.alerts.raise(alert, count);
  }

  async stop(): Promise<void> {
    await this.alerts.stop();
  }
}
