import { Code, ConnectError } from "@connectrpc/connect";
import type { Account, Directory } from "../accounts/directory.js";
import { decide, subjectOf } from "../inbound/access.js";
import type { InboxRow } from "../inbound/inbox.js";
import { parseAddress } from "../provider/address.js";
import { peerOf } from "../provider/imessage.js";
import { chatWith, listChats, updateChat } from "../store/chats.js";
import { listMessages } from "../store/reports.js";
import { decisionOn, listSenders } from "../store/senders.js";
import type { Sql } from "../store/sql.js";
import { accountNamed, type Methods } from "./accounts.js";
import type { AdminServices } from "./services.js";

const MOST_CHATS = 500;

/** Account ids by binding: of the named account, or of all. */
function accountIds(directory: Directory, id: string): Map<number, string> {
  const accounts = id ? [accountNamed(directory, id)] : directory.accounts();
  return new Map(accounts.map(({ binding }) => [binding.id, binding.accountId]));
}

/** A chat stands for whoever must be allowed in it: for a DM, that is the person. */
async function subjectNamed(sql: Sql, { binding, settings }: Account, typed: string): Promise<string> {
  const address = parseAddress(peerOf(typed) || typed, settings.region);
  if (address) return address;
  if (await decisionOn(sql, binding.id, typed)) return typed;
  const [written] = typed
    ? await listMessages(sql, { accountId: settings.id, chat: typed, direction: "in", limit: 1 })
    : [];
  if (written) return subjectOf((written as InboxRow).body.change);
  if (typed.includes(";")) return peerOf(typed) || typed;
  throw new ConnectError(
    "That is not a listed sender, a number with + and its country code, an e-mail address or a chat GUID.",
    Code.InvalidArgument,
  );
}

export function peopleMethods({
  directory,
}: AdminServices): Methods<"listSenders" | "decideSender" | "listChats" | "pauseChat"> {
  const { journal, signals } = directory.store;
  return {
    async listSenders({ accountId }) {
      const ids = accountIds(directory, accountId);
      const senders = await listSenders(journal.sql, [...ids.keys()]);
      return {
        senders: senders.map(({ binding, name, ...sender }) => ({
          ...sender,
          accountId: ids.get(binding),
          name: name ?? "",
        })),
      };
    },

    async decideSender({ accountId, subject: typed, allow }) {
      const account = accountNamed(directory, accountId);
      const { binding } = account;
      const subject = await subjectNamed(journal.sql, account, typed.trim());
      const held = await journal.write((tx) => decide(tx, binding.id, subject, allow));
      for (const chat of new Set(held.map((row) => row.chat)))
        signals.publish({ kind: "queued", binding: binding.id, direction: "in", chat });
      return { count: held.length };
    },

    async listChats({ accountId }) {
      const ids = accountIds(directory, accountId);
      const chats = await listChats(journal.sql, [...ids.keys()], MOST_CHATS);
      return {
        chats: chats.map(({ binding, id, type, name, paused, activeAt }) => ({
          accountId: ids.get(binding),
          id,
          type,
          name: name ?? "",
          paused: paused ?? "",
          activeAt,
        })),
      };
    },

    async pauseChat({ accountId, chat: typed, paused }) {
      const account = accountNamed(directory, accountId);
      const [binding, address] = [account.binding.id, parseAddress(typed, account.settings.region)];
      const chat = (address && (await chatWith(journal.sql, binding, address))?.id) || typed;
      const found = await journal.write((tx) =>
        updateChat(tx, { binding, id: chat }, { paused: paused ? "operator" : null }),
      );
      if (!found)
        throw new ConnectError(
          "This account has no such chat. `talon-imessage chats list` shows their ids.",
          Code.NotFound,
        );
      signals.publish({ kind: "queued", binding, direction: "in", chat });
      return { count: 1 };
    },
  };
}
