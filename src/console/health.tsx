import type { JSX } from "preact";
import type { Account, GetStatusResponse, Problem, TrafficMinute } from "../gen/talon_imessage/admin/v1/admin_pb.js";
import { admin } from "./api.js";
import { useLive } from "./live.js";
import { clock, dayAndTime, plain, plural } from "./words.js";

function Trouble({ problem }: { problem: Pick<Problem, "detail" | "remedy"> | undefined }): JSX.Element | null {
  return problem ? (
    <p>
      {problem.detail} <span class="muted">{problem.remedy}</span>
    </p>
  ) : null;
}

function AccountCard({ account }: { account: Account }): JSX.Element {
  const { id, provider, tenant, status, talon, queuedIn, queuedOut, deadLetters } = account;
  return (
    <li class="card">
      <h4>
        {id}{" "}
        <span class="muted">
          {provider} · {tenant}
        </span>
      </h4>
      <p class={`state ${status === "connected" ? "ok" : status === "disabled" ? "" : "failing"}`}>Line: {status}</p>
      <Trouble problem={status === "connected" ? undefined : account} />
      <p class={`state ${talon ? "failing" : "ok"}`}>
        Talon: {talon ? plain(talon.reason.replace("talon_", "")) : "reachable"}
      </p>
      <Trouble problem={talon} />
      <p class="muted">
        {queuedIn} waiting to go in, {queuedOut} out.{" "}
        {deadLetters > 0 ? <a href="#page=attention">{plural(deadLetters, "dead letter")}</a> : "No dead letters"}.
      </p>
    </li>
  );
}

function Traffic({ minutes }: { minutes: TrafficMinute[] }): JSX.Element {
  const total = (of: (minute: TrafficMinute) => number): number => minutes.reduce((sum, minute) => sum + of(minute), 0);
  const countOf = ({ forwarded, sent }: TrafficMinute): number => forwarded + sent;
  const count = total(countOf);
  const peak = Math.max(1, ...minutes.map(countOf));
  if (count === 0) return <p class="muted">No traffic in the last hour.</p>;
  const delayMs = total((minute) => minute.meanDelayMs * countOf(minute)) / count;
  return (
    <>
      <p class="figures">
        <span class="in">
          <b>{total(({ forwarded }) => forwarded)}</b> to Talon
        </span>
        <span class="out">
          <b>{total(({ sent }) => sent)}</b> to phones
        </span>
        <span>
          <b>{delayMs < 1000 ? `${Math.round(delayMs)} ms` : `${(delayMs / 1000).toFixed(1)} s`}</b> mean delay
        </span>
      </p>
      <svg
        class="chart"
        viewBox={`0 0 ${minutes.length} ${peak}`}
        preserveAspectRatio="none"
        role="img"
        aria-label={`${count} messages in the last hour, at most ${peak} in a minute`}
      >
        {minutes.map(({ at, forwarded, sent }, index) => (
          <g key={at}>
            <title>{`${clock(at)}: ${forwarded} in, ${sent} out`}</title>
            <rect class="in" x={index} width={0.8} y={peak - forwarded} height={forwarded} />
            <rect class="out" x={index} width={0.8} y={peak - forwarded - sent} height={sent} />
          </g>
        ))}
      </svg>
      <p class="spread muted">
        <span>An hour ago</span>
        <span>Peak: {peak} a minute</span>
        <span>Now</span>
      </p>
    </>
  );
}

export function Health({ status }: { status: GetStatusResponse | undefined }): JSX.Element {
  const traffic = useLive(() => admin.getTraffic({})).value;
  return (
    <div class="page">
      <header>
        <h2>Health</h2>
      </header>
      <h3>Accounts</h3>
      <ul class="cards">
        {status?.accounts.map((account) => (
          <AccountCard key={account.id} account={account} />
        ))}
      </ul>
      {status?.accounts.length === 0 && (
        <p class="muted">No accounts yet. Add one to the config, or with talon-imessage accounts add.</p>
      )}
      <h3>The way to Talon</h3>
      <ul class="cards">
        {status?.registrations.map(
          ({ tenant, provider, registrationId, callbackUrl, registeredAt, keyExpiresAt, warning }) => (
            <li key={`${tenant} ${provider} ${registrationId}`} class="card">
              <h4>
                {decodeURIComponent(registrationId.split("/")[1] ?? "")}{" "}
                <span class="muted">
                  {provider} · {tenant}
                </span>
              </h4>
              <p>{new URL(callbackUrl).origin}</p>
              <p class="muted">
                Registered {dayAndTime(registeredAt)}.
                {keyExpiresAt > 0 && ` Its key expires ${dayAndTime(keyExpiresAt)}.`}
              </p>
              <Trouble problem={warning} />
            </li>
          ),
        )}
      </ul>
      {status?.registrations.length === 0 && (
        <p class="muted">Talon has not registered yet. Run talon-imessage connect.</p>
      )}
      <h3>The last hour</h3>
      <div class="card">{traffic && <Traffic minutes={traffic.minutes} />}</div>
    </div>
  );
}
