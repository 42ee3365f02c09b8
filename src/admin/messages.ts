import { randomUUID } from "node:crypto";
import type { MessageInitShape } from "@bufbuild/protobuf";
import { Code, ConnectError } from "@connectrpc/connect";
import type { MessageSchema } from "../gen/talon_imessage/admin/v1/admin_pb.js";
import { type InboxRow, replayedTurn, textOf } from "../inbound/inbox.js";
import { contentFault } from "../outbound/accept.js";
import { isInDoubt, type OutboxRow, replayedPlan } from "../outbound/outbox.js";
import { parseAddress } from "../provider/address.js";
import { getChat } from "../store/chats.js";
import { type Stored, UNPLACED, updateMessage } from "../store/messages.js";
import { everyAccountId, type Listed, listMessages } from "../store/reports.js";
import { MESSAGE_STATES } from "../store/tables.js";
import { accountNamed, type Methods } from "./accounts.js";
import type { AdminServices } from "./services.js";

const [DEFAULT_LIMIT, LARGEST_LIMIT] = [50, 1000];

function contentOf(row: Stored): { sender?: string; text: string } {
  if (row.direction === "out") {
    const { text, files } = (row as OutboxRow).body;
    return { text: [text, ...files.map(({ name }) => `[File: ${name}]`)].join("\n").trim() };
  }
  const { change } = (row as InboxRow).body;
  const extras =
    change.kind === "message"
      ? change.attachments.map(({ name }) => `[File: ${name ?? "unnamed"}]`)
      : [`[${change.kind}]`];
  return { sender: change.sender, text: [textOf(row as InboxRow), ...extras].join("\n").trim() };
}

function describe(row: Listed): MessageInitShape<typeof MessageSchema> {
  const { direction, key, chat, state, createdAt, journey } = row;
  const { sender, text } = contentOf(row);
  return {
    id: String(row.id),
    direction,
    key,
    chat,
    state,
    createdAt,
    journey,
    sender,
    text: text.toWellFormed(),
    accountId: row.accountId ?? "",
    reason: row.reason ?? "",
    detail: row.parent ? `Went to Talon as part of message ${row.parent}.` : (row.detail ?? ""),
    finishedAt: row.finishedAt ?? 0,
  };
}

export function messageMethods({
  directory,
  acceptor,
}: AdminServices): Methods<"listMessages" | "getMessage" | "retryMessages" | "dropMessages" | "send"> {
  const { journal, signals } = directory.store;

  /** By id, or by key. Two accounts can each have the same key, and then neither is picked. */
  async function find(id: string, accountId?: string): Promise<Listed> {
    const byId = /^\d{1,15}$/.test(id) ? await listMessages(journal.sql, { id: Number(id), accountId, limit: 1 }) : [];
    const found = byId.length > 0 || !id ? byId : await listMessages(journal.sql, { key: id, accountId, limit: 10 });
    const [row, another] = found;
    if (!row) throw new ConnectError(`There is no message ${id}${accountId ? " in this account" : ""}.`, Code.NotFound);
    if (!another) return row;
    const choices = found.map((each) => `${each.id} (${each.accountId ?? each.state})`).join(", ");
    throw new ConnectError(`Several messages have this key. Name one by its id: ${choices}.`, Code.InvalidArgument);
  }

  async function allDead(accountId: string, reason: string): Promise<Listed[]> {
    if (accountId) accountNamed(directory, accountId);
    const rows: Listed[] = [];
    for (;;) {
      const page = await listMessages(journal.sql, {
        state: "dead",
        accountId,
        reason,
        beforeId: rows.at(-1)?.id,
        limit: LARGEST_LIMIT,
      });
      if (page.length === 0) return rows.filter((row) => row.retiredAt === null);
      rows.push(...page);
    }
  }

  function wake(rows: Listed[]): void {
    for (const { binding, direction, chat } of rows)
      if (binding) signals.publish({ kind: "queued", binding, direction, chat });
  }

  const findAll = (ids: string[], accountId?: string): Promise<Listed[]> =>
    Promise.all([...new Set(ids)].map((id) => find(id, accountId)));

  return {
    async listMessages({ accountId, chat, limit, state: typed }) {
      const state = MESSAGE_STATES.find((each) => each === typed);
      if (typed && !state)
        throw new ConnectError(`The states are: ${MESSAGE_STATES.join(", ")}.`, Code.InvalidArgument);
      if (accountId && !(await everyAccountId(journal.sql)).includes(accountId)) accountNamed(directory, accountId);
      const rows = await listMessages(journal.sql, {
        accountId,
        chat,
        state,
        limit: Math.min(limit || DEFAULT_LIMIT, LARGEST_LIMIT),
      });
      return { messages: rows.map(describe) };
    },

    getMessage: async ({ id }) => describe(await find(id)),

    async retryMessages({ ids, all, accountId, reason }) {
      const rows = all ? await allDead(accountId, reason) : await findAll(ids, accountId);
      for (const { id, state, retiredAt } of rows) {
        if (state !== "dead")
          throw new ConnectError(
            `Message ${id} is ${state}. Only a dead letter can be retried.`,
            Code.FailedPrecondition,
          );
        if (retiredAt)
          throw new ConnectError(
            `Message ${id} was written under the account's former owner.`,
            Code.FailedPrecondition,
          );
      }
      // In one transaction, so that a chat's messages come back in their order.
      await journal.write(async (tx) => {
        for (const row of rows) {
          const progress =
            row.direction === "in"
              ? replayedTurn((row as InboxRow).progress)
              : replayedPlan((row as OutboxRow).progress);
          await updateMessage(tx, row, {
            state: "queued",
            reason: "retried",
            progress,
            position: UNPLACED,
            freshAt: Date.now(),
          });
        }
      });
      wake(rows);
      return { count: rows.length };
    },

    async dropMessages({ ids }) {
      const rows = await findAll(ids);
      const finished = rows.find(({ state }) => state !== "queued" && state !== "dead" && state !== "held");
      if (finished)
        throw new ConnectError(`Message ${finished.id} is already ${finished.state}.`, Code.FailedPrecondition);
      await journal.write(async (tx) => {
        for (const row of rows) {
          const mayHaveGone = row.direction === "out" && isInDoubt(row as OutboxRow);
          const detail = mayHaveGone ? "It may have been sent all the same." : undefined;
          await updateMessage(tx, row, { state: "skipped", reason: "dropped", detail });
        }
      });
      wake(rows);
      return { count: rows.length };
    },

    async send({ accountId, to, text }) {
      const account = accountNamed(directory, accountId);
      const fault = contentFault({ text, attachments: [], externalConversationId: to });
      if (fault) throw new ConnectError(`${fault.reason}: ${fault.detail}`, Code.InvalidArgument);
      const isBareWord = /^[^;:|]+$/.test(to) && !parseAddress(to, account.settings.region);
      if (isBareWord && !(await getChat(journal.sql, account.binding.id, to))) {
        const wanted = "a number with + and its country code, an e-mail address, or a chat's id";
        throw new ConnectError(`The recipient must be ${wanted}.`, Code.InvalidArgument);
      }
      const reply = { registrationId: account.binding.registrationId, text, files: [] };
      return describe(
        await find(String(await acceptor.enqueue(account, { key: `operator-${randomUUID()}`, to, reply }))),
      );
    },
  };
}
