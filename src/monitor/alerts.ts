import { randomUUID } from "node:crypto";
import type { Config } from "../config/load.js";
import type { Problem } from "../provider/problem.js";
import { webhookHeaders } from "../support/crypto.js";
import { messageOf } from "../support/errors.js";
import { guardedHttp } from "../support/http.js";
import type { Logger } from "../support/log.js";
import { Loop, UNTIL_WOKEN } from "../support/loop.js";
import { redactedJson } from "../support/redact.js";
import { SECOND, type Timings } from "../support/time.js";

export type AlertKind =
  | "account_down"
  | "account_recovered"
  | "dead_letter"
  | "chat_paused"
  | "disk_failing"
  | "hand_off"
  | "key_expiring"
  | "model_error"
  | "provider_notice";

/** Never holds a message's text. */
export interface Alert extends Omit<Problem, "revoked"> {
  kind: AlertKind;
  /** The account's id, or for a key, the registration's. */
  subject: string;
}

export type AlertTarget = Pick<Config, "alertUrl" | "alertSecret">;

const TRIES = 5;

/** Posts alerts. Each kind goes at most once an interval for each subject; the latest stands for the rest, with a count. */
export class Alerts {
  private readonly waiting = new Map<string, { id: string; alert: Alert; count: number; failures: number }>();
  private readonly quietUntil = new Map<string, number>();
  private readonly loop: Loop;

  constructor(
    private readonly target: () => AlertTarget,
    private readonly timings: Timings,
    log: Logger,
  ) {
    const onError = (error: unknown): void => log.warn({ error: messageOf(error) }, "an alert could not be posted");
    this.loop = new Loop(() => this.postDue(), { timings, onError });
  }

  raise(alert: Alert, count = 1): void {
    if (!this.target().alertUrl) return;
    const key = `${alert.kind} ${alert.subject}`;
    const earlier = this.waiting.get(key)?.count ?? 0;
    // Set anew, so that "down" and "recovered" go out in the order in which they last happened.
    this.waiting.delete(key);
    this.waiting.set(key, { id: randomUUID(), alert, count: earlier + count, failures: 0 });
    this.loop.wake();
  }

  stop(): Promise<void> {
    return this.loop.stop();
  }

  private async postDue(): Promise<number> {
    let restMs = UNTIL_WOKEN;
    const heldBack = new Set<string>();
    for (const [key, entry] of [...this.waiting]) {
      const { kind, subject, reason, detail, remedy } = entry.alert;
      const aboutState = kind === "account_down" || kind === "account_recovered";
      const quietMs = (this.quietUntil.get(key) ?? 0) - Date.now();
      if (quietMs > 0) restMs = Math.min(restMs, quietMs);
      if (quietMs > 0 && aboutState) heldBack.add(subject);
      if (quietMs > 0 || (aboutState && heldBack.has(subject))) continue;

      const { count } = entry;
      if (++entry.failures <= TRIES) {
        await this.post(entry.id, {
          kind,
          subject,
          reason,
          detail,
          remedy,
          count,
          text: `talon-imessage, ${subject}: ${detail}`,
        });
      }
      const latest = this.waiting.get(key);
      if (latest && latest !== entry) latest.count -= count;
      else this.waiting.delete(key);
      this.quietUntil.set(key, Date.now() + this.timings.alertIntervalMs);
    }
    return restMs;
  }

  private async post(id: string, alert: object): Promise<void> {
    const { alertUrl, alertSecret } = this.target();
    if (!alertUrl) return;
    const body = Buffer.from(redactedJson({ ...alert, at: new Date() }));
    const key = alertSecret?.startsWith("whsec_")
      ? Buffer.from(alertSecret.slice("whsec_".length), "base64")
      : alertSecret;
    const { status } = await guardedHttp["private too"].post(alertUrl, body, {
      headers: { "content-type": "application/json", ...(key && webhookHeaders(key, id, body)) },

      timeout: 5 * SECOND,
    });
    if (status >= 300) throw new Error(`alertUrl answered HTTP ${status}`);
  }
}
