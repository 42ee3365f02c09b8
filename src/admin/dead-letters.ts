import { conversationOf, standingOf } from "../conversations/conversation.js";
import { causeOf, gate } from "../conversations/gate.js";
import { next } from "../inbound/phase.js";
import type { InboxRow } from "../inbound/turn.js";
import { isInDoubt, type OutboxRow, retriedPlan } from "../outbound/plan.js";
import { UNPLACED, updateMessage } from "../store/messages.js";
import { type Listed, listMessages } from "../store/reports.js";
import { decisionOn } from "../store/rules.js";
import type { Sql } from "../store/sql.js";
import { explain, UserError } from "../support/errors.js";
import { messageNamed } from "./messages.js";
import { accountNamed, type Methods, wakeChats } from "./requests.js";
import type { AdminServices } from "./services.js";
import type { View } from "./view.js";

/** Few enough that no other write waits long behind them. */
const RETRIED_AT_ONCE = 200;

async function whyNotRetry(sql: Sql, directory: View, row: Listed): Promise<string | undefined> {
  if (row.state !== "dead") return `is ${row.state}. Only a dead letter can be retried.`;
  if (row.retiredAt) return "was written under the account's former owner.";
  const account = directory.account(row.accountId ?? "");
  if (!account) return undefined;
  const senderIsBlocked = row.sender && (await decisionOn(sql, account.binding.id, row.sender)) === "blocked";
  const standing = senderIsBlocked ? "blocked" : await standingOf(sql, conversationOf(account, row));
  return gate(standing, "operator") === "refuse"
    ? `cannot be retried. ${standing}: ${explain(causeOf(standing))}`
    : undefined;
}

function retriedTurn({ progress: turn }: InboxRow): InboxRow["progress"] {
  return turn && { ...turn, phase: next(turn.phase, { type: "retried" }) };
}

async function retry(tx: Sql, row: Listed): Promise<void> {
  const progress = row.direction === "in" ? retriedTurn(row as InboxRow) : retriedPlan(row as OutboxRow);
  await updateMessage(tx, row, {
    state: "queued",
    reason: "retried",
    progress,
    position: UNPLACED,
    freshAt: Date.now(),
    crashes: 0,
  });
}

export function deadLetterMethods({ directory }: AdminServices): Methods<"retryMessages" | "dropMessages"> {
  const { journal, signals } = directory.store;
  const named = (ids: string[], accountId?: string): Promise<Listed[]> =>
    Promise.all([...new Set(ids)].map((id) => messageNamed(directory, id, accountId)));

  /** Oldest first, so that a chat's messages come back in their order. Those that may not be retried are left. */
  async function retryAll(filter: { accountId: string; reason: string }): Promise<number> {
    let afterId = 0;
    let count = 0;
    for (;;) {
      const { lastId, retried } = await journal.write(async (tx) => {
        const page = await listMessages(tx, {
          ...filter,
          tenant: directory.tenant,
          state: "dead",
          afterId,
          limit: RETRIED_AT_ONCE,
        });
        const retried: Listed[] = [];
        for (const row of page) if (!(await whyNotRetry(tx, directory, row))) retried.push(row);
        for (const row of retried) await retry(tx, row);
        return { lastId: page.at(-1)?.id, retried };
      });
      if (lastId === undefined) return count;
      wakeChats(signals, retried);
      [afterId, count] = [lastId, count + retried.length];
    }
  }

  return {
    async retryMessages({ ids, all, accountId, reason }) {
      if (all && accountId) accountNamed(directory, accountId);
      if (all) return { count: await retryAll({ accountId, reason }) };
      const rows = await named(ids, accountId);
      await journal.write(async (tx) => {
        for (const row of rows) {
          const why = await whyNotRetry(tx, directory, row);
          if (why) throw new UserError(`Message ${row.id} ${why}`, { kind: "wrong_state" });
          await retry(tx, row);
        }
      });
      wakeChats(signals, rows);
      return { count: rows.length };
    },

    async dropMessages({ ids, state: expected }) {
      const rows = await named(ids);
      const finished = rows.find(({ state }) => state !== "queued" && state !== "dead" && state !== "held");
      const changed = rows.find(({ state }) => expected && state !== expected);
      if (changed)
        throw new UserError(
          `Message ${changed.id} was not dropped, since its state has changed. It is now ${changed.state}.`,
          { kind: "wrong_state" },
        );
      if (finished)
        throw new UserError(`Message ${finished.id} is already ${finished.state}.`, { kind: "wrong_state" });
      await journal.write(async (tx) => {
        for (const row of rows) {
          const mayHaveGone = row.direction === "out" && isInDoubt(row as OutboxRow);
          const detail = mayHaveGone ? "It may have been sent all the same." : undefined;
          await updateMessage(tx, row, { state: "skipped", reason: "dropped", detail });
        }
      });
      wakeChats(signals, rows);
      return { count: rows.length };
    },
  };
}
