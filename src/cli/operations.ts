import { dirname, resolve } from "node:path";
import { type DescMessage, type JsonObject, type MessageShape, toJson } from "@bufbuild/protobuf";
import { readDocument } from "../config/document.js";
import { isMapping } from "../config/issues.js";
import { resolveReferences } from "../config/references.js";
import * as api from "../gen/talon_imessage/admin/v1/admin_pb.js";
import { UserError } from "../support/errors.js";
import { limits } from "../support/limits.js";
import { shorten } from "../support/text.js";
import { SECOND, sleep } from "../support/time.js";
import { type AdminClient, adminClient } from "./admin-client.js";
import {
  accountsTable,
  conversation,
  entriesTable,
  journey,
  messagesTable,
  statusReport,
  table,
  time,
} from "./format.js";
import type { Invocation } from "./invocation.js";

type Request<Method extends keyof AdminClient> = Parameters<AdminClient[Method]>[0];

/** What each operating command asks of the admin API, and prints. */
export class Operations {
  private constructor(
    private readonly run: Invocation,
    private readonly admin: AdminClient,
  ) {}

  static async open(run: Invocation): Promise<Operations> {
    return new Operations(run, await adminClient(run));
  }

  async status(): Promise<void> {
    const status = await this.admin.getStatus({});
    const { ready, accounts, registrations } = status;
    this.show(
      api.GetStatusResponseSchema,
      status,
      `${statusReport(accounts, registrations)}${ready ? "" : "\n\nThe store cannot be written to."}`,
    );
    const failing = accounts.some(
      (account) => account.status !== "disabled" && (account.status !== "connected" || account.talon),
    );
    if (!ready || failing) this.run.exitCode = 1;
  }

  async listAccounts(): Promise<void> {
    const { accounts } = await this.admin.getStatus({});
    const json = accounts.map((account) => toJson(api.AccountSchema, account, { alwaysEmitImplicit: true }));
    this.run.print({ accounts: json }, accountsTable(accounts));
  }

  async addAccount(file: string, transfer?: boolean): Promise<void> {
    const account = await this.admin.addAccount({ account: settingsIn(file), transfer });
    const moved = transfer ? " What a former owner had queued is now dead letters, which cannot be retried." : "";
    this.show(
      api.AccountSchema,
      account,
      `Added ${account.id}. Give it its routes with \`talon-imessage connect\`.${moved}`,
    );
  }

  async changeAccount(id: string, file: string): Promise<void> {
    this.show(api.AccountSchema, await this.admin.updateAccount({ id, settings: settingsIn(file) }), `Updated ${id}.`);
  }

  async setDisabled(id: string, disabled: boolean): Promise<void> {
    this.show(
      api.AccountSchema,
      await this.admin.updateAccount({ id, disabled }),
      `${disabled ? "Disabled" : "Enabled"} ${id}.`,
    );
  }

  async removeAccount(id: string): Promise<void> {
    this.changed(await this.admin.removeAccount({ id }), `Removed ${id}. Queued messages that became dead letters`);
  }

  async listSenders(accountId: string): Promise<void> {
    const list = await this.admin.listSenders({ accountId, limit: limits.pageSize });
    while (list.next) {
      const page = await this.admin.listSenders({ accountId, before: list.next });
      list.senders.push(...page.senders);
      list.next = page.next;
    }
    const rows = list.senders.map((each) => [
      each.accountId,
      each.subject,
      each.name,
      each.decision,
      each.messages,
      time(each.lastAt),
    ]);
    this.show(
      api.ListSendersResponseSchema,
      list,
      table(["ACCOUNT", "SENDER", "NAME", "DECISION", "MESSAGES", "LAST"], rows, "Nobody is waiting."),
    );
  }

  async decideSender(request: Request<"decideSender">): Promise<void> {
    this.changed(
      await this.admin.decideSender(request),
      request.allow ? "Allowed. Messages released" : "Blocked. Messages discarded",
    );
  }

  async listMessages(request: Request<"listMessages">): Promise<void> {
    const list = await this.admin.listMessages(request);
    this.show(api.ListMessagesResponseSchema, list, messagesTable(list.messages));
  }

  async trace(id: string): Promise<void> {
    const message = await this.admin.getMessage({ id });
    this.show(api.MessageSchema, message, journey(message));
  }

  async retry(request: Request<"retryMessages">): Promise<void> {
    const result = await this.admin.retryMessages(request);
    if (result.count > 0) return this.changed(result, "Queued again");
    this.show(
      api.ChangedSchema,
      result,
      "There is no dead letter to retry. Any of a former owner's can only be dropped.",
    );
  }

  async drop(ids: string[]): Promise<void> {
    this.changed(await this.admin.dropMessages({ ids }), "Dropped");
  }

  async listChats(accountId: string): Promise<void> {
    const list = await this.admin.listChats({ accountId });
    const rows = list.chats.map((each) => [
      each.accountId,
      each.id,
      each.type,
      each.name,
      each.mode,
      each.paused,
      time(each.activeAt),
    ]);
    this.show(
      api.ListChatsResponseSchema,
      list,
      table(["ACCOUNT", "CHAT", "TYPE", "NAME", "MODE", "PAUSED", "ACTIVE"], rows, "No chats yet."),
    );
  }

  async showChat(request: Request<"listEntries">): Promise<void> {
    const list = await this.admin.listEntries(request);
    this.show(api.ListEntriesResponseSchema, list, conversation(list.entries) + olderHint(list, request));
  }

  async search(request: Request<"listEntries">): Promise<void> {
    const list = await this.admin.listEntries(request);
    this.show(api.ListEntriesResponseSchema, list, entriesTable(list.entries) + olderHint(list, request));
  }

  async pauseChat(request: Request<"pauseChat">): Promise<void> {
    this.show(api.ChangedSchema, await this.admin.pauseChat(request), request.paused ? "Paused." : "Resumed.");
  }

  async listSchedules(request: Request<"listSchedules">): Promise<void> {
    const list = await this.admin.listSchedules(request);
    const rows = list.schedules.map((each) => [
      each.id,
      time(each.dueAt),
      each.every,
      each.chat,
      each.origin,
      shorten(each.text || `[Prompt] ${each.prompt}`, 40),
    ]);
    const more = list.next && `\n\nFor later ones, add --after ${list.next}.`;
    this.show(
      api.ListSchedulesResponseSchema,
      list,
      table(["ID", "DUE", "EVERY", "CHAT", "BY", "TEXT"], rows, "Nothing is scheduled.") + more,
    );
  }

  async cancelSchedule(id: string): Promise<void> {
    this.changed(await this.admin.cancelSchedule({ id }), "Cancelled");
  }

  async send(request: Request<"send">, waitSeconds: number): Promise<void> {
    const giveUpAt = Date.now() + waitSeconds * SECOND;
    let message = await this.admin.send(request);
    if (message.state === "scheduled")
      return this.show(
        api.MessageSchema,
        message,
        `Scheduled for ${time(message.dueAt)}, as schedule ${message.scheduleId}.`,
      );
    while (message.state === "queued" && message.reason !== "quiet_hours" && Date.now() < giveUpAt) {
      await sleep(100);
      message = await this.admin.getMessage({ id: message.id });
    }
    const { id, state, accountId } = message;
    // One that was never tried is waiting for its account.
    const { reason, detail } = message.reason
      ? message
      : ((await this.admin.getStatus({})).accounts.find(
          (each) => each.id === accountId && each.status !== "connected",
        ) ?? message);
    const sent = ["sent", "delivered", "read", "forwarded"].includes(state);
    const outcome = state === "queued" ? "is still queued, and will go when it can" : "was not sent";
    this.show(
      api.MessageSchema,
      message,
      sent ? `Sent, as message ${id}.` : `Message ${id} ${outcome}. ${reason && `${reason}: `}${detail}`,
    );
    if (!sent) this.run.exitCode = 1;
  }

  private changed(result: api.Changed, what: string): void {
    this.show(api.ChangedSchema, result, `${what}: ${result.count}.`);
  }

  private show<Schema extends DescMessage>(schema: Schema, message: MessageShape<Schema>, text: string): void {
    this.run.print(toJson(schema, message, { alwaysEmitImplicit: true }), text);
  }
}

function olderHint({ entries }: api.ListEntriesResponse, { limit }: Request<"listEntries">): string {
  return entries.length === limit ? `\n\nFor older ones, add --before ${entries.at(-1)?.id}.` : "";
}

/** References are resolved here, on the operator's side: the host does not read files for its callers. */
function settingsIn(file: string): JsonObject {
  const settings = resolveReferences(readDocument(file).value, { folder: resolve(dirname(file)), env: process.env });
  if (!isMapping(settings)) throw new UserError(`${file} must hold one account's \`key: value\` lines.`);
  return settings as JsonObject;
}
