import type { Account, Message, Registration } from "../gen/talon_imessage/admin/v1/admin_pb.js";
import { oneLine, shorten } from "../support/text.js";

export function table(header: string[], rows: (string | number)[][], whenEmpty: string): string {
  if (rows.length === 0) return whenEmpty;
  const cells = [header, ...rows].map((row) => row.map((cell) => oneLine(String(cell))));
  const widths = header.map((_name, column) => Math.max(...cells.map((row) => row[column]?.length ?? 0)));
  return cells
    .map((row) =>
      row
        .map((cell, column) => cell.padEnd(widths[column] ?? 0))
        .join("  ")
        .trimEnd(),
    )
    .join("\n");
}

/** Local time, in a form that sorts. */
export function time(ms: number): string {
  return ms ? new Date(ms).toLocaleString("sv") : "-";
}

export function accountsTable(accounts: Account[]): string {
  const rows = accounts.map((each) => [
    each.id,
    each.provider,
    each.tenant,
    each.status,
    each.reason,
    each.talon?.reason ?? "ok",
    each.queuedIn,
    each.queuedOut,
    each.deadLetters,
  ]);
  return table(
    ["ACCOUNT", "PROVIDER", "TENANT", "STATUS", "REASON", "TALON", "IN", "OUT", "DEAD"],
    rows,
    "There are no accounts yet. Add one with `talon-imessage accounts add`.",
  );
}

export function statusReport(accounts: Account[], registrations: Registration[]): string {
  const explain = (subject: string, { detail, remedy }: { detail: string; remedy: string }): string =>
    `${subject}: ${detail}${remedy ? `\n  Fix: ${remedy}` : ""}`;
  const rows = registrations.map((each) => [
    each.tenant,
    each.registrationId,
    new URL(each.callbackUrl).origin,
    time(each.registeredAt),
    time(each.keyExpiresAt),
  ]);
  return [
    accountsTable(accounts),
    table(["TENANT", "REGISTRATION", "TALON", "REGISTERED", "KEY EXPIRES"], rows, "No registrations."),
    ...accounts.flatMap((each) =>
      [...(each.status === "connected" ? [] : [each]), ...(each.talon ? [each.talon] : [])].map((problem) =>
        explain(each.id, problem),
      ),
    ),
    ...registrations.flatMap(({ registrationId, warning }) => (warning ? explain(registrationId, warning) : [])),
  ].join("\n\n");
}

export function messagesTable(messages: Message[]): string {
  const rows = messages.map((each) => [
    each.id,
    time(each.createdAt),
    each.accountId,
    each.direction,
    each.state,
    each.reason,
    each.chat,
    shorten(each.text, 40),
  ]);
  return table(["ID", "TIME", "ACCOUNT", "WAY", "STATE", "REASON", "CHAT", "TEXT"], rows, "No messages.");
}

export function journey({ id, direction, state, accountId, chat, key, text, journey: steps }: Message): string {
  const rows = steps.map(({ at, outcome, detail }) => [time(at), outcome, detail]);
  const facts = `Message ${id} (${direction}) is ${state}.\nAccount: ${accountId}\nChat: ${chat}\nKey: ${key}`;
  return [facts, text.replace(/^/gm, "| "), table(["TIME", "STEP", "DETAIL"], rows, "")].join("\n\n");
}
