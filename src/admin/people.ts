import { Code, ConnectError } from "@connectrpc/connect";
import type { Directory } from "../accounts/directory.js";
import { decide } from "../inbound/access.js";
import { parseAddress } from "../provider/address.js";
import { listChats, updateChat } from "../store/chats.js";
import { decisionOn, listSenders } from "../store/senders.js";
import { accountNamed, type Methods } from "./accounts.js";
import type { AdminServices } from "./services.js";

const MOST_CHATS = 500;

/** Account ids by binding: of the named account, or of all. */
function accountIds(directory: Directory, id: string): Map<number, string> {
  const accounts = id ? [accountNamed(directory, id)] : directory.accounts();
  return new Map(accounts.map(({ binding }) => [binding.id, binding.accountId]));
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
      const { binding, settings } = accountNamed(directory, accountId);
      const subject = parseAddress(typed, settings.region) ?? typed.trim();
      const recognised =
        parseAddress(subject) || subject.includes(";") || (await decisionOn(journal.sql, binding.id, subject));
      if (!recognised) {
        throw new ConnectError(
          "That is not a listed sender, a number with + and its country code, an e-mail address or a chat GUID.",
          Code.InvalidArgument,
        );
      }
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

    async pauseChat({ accountId, chat, paused }) {
      const binding = accountNamed(directory, accountId).binding.id;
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
