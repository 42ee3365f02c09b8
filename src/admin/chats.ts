import type { MessageInitShape } from "@bufbuild/protobuf";
import { chatsNamed, conversationWith, standingFrom } from "../conversations/conversation.js";
import type { EntrySchema } from "../gen/talon_imessage/admin/v1/admin_pb.js";
import { listChats, saveMode } from "../store/chats.js";
import { getEntry } from "../store/entries.js";
import { findEntries, type ShownEntry } from "../store/search.js";
import { termsSought } from "../store/terms.js";
import { UserError } from "../support/errors.js";
import { accountIds, accountNamed, type Methods, pageSize, rowId, wakeChats } from "./requests.js";
import type { AdminServices } from "./services.js";

const MOST_CHATS = 500;

function describeEntry({
  id,
  message,
  guid,
  target,
  reason,
  extras,
  ...entry
}: ShownEntry): MessageInitShape<typeof EntrySchema> {
  const { files, edits, removed, change } = extras;
  return {
    ...entry,
    id: String(id),
    messageId: String(message ?? ""),
    guid: guid ?? "",
    target: target ?? "",
    reason: reason ?? "",
    files,
    edits,
    removed,
    change,
  };
}

export function chatMethods({ directory }: AdminServices): Methods<"listChats" | "pauseChat" | "listEntries"> {
  const { journal, signals } = directory.store;
  const { sql } = journal;
  return {
    async listChats({ accountId }) {
      const ids = accountIds(directory, accountId);
      const chats = await listChats(sql, [...ids.keys()], MOST_CHATS);
      return {
        chats: chats.map(({ binding, id, type, name, activeAt, ...rules }) => ({
          accountId: ids.get(binding),
          id,
          type,
          name: name ?? "",
          mode: standingFrom(rules),
          paused: rules.paused ?? "",
          activeAt,
        })),
      };
    },

    async pauseChat({ accountId, chat: typed, paused }) {
      const account = accountNamed(directory, accountId);
      const binding = account.binding.id;
      if (!(await conversationWith(sql, account, typed)).known)
        throw new UserError("This account has no such chat. `talon-imessage chats list` shows their ids.", {
          kind: "not_found",
        });
      const chats = await chatsNamed(sql, account, typed);
      await journal.write(async (tx) => {
        for (const chat of chats) await saveMode(tx, binding, chat, { paused: paused ? "operator" : null });
      });
      wakeChats(
        signals,
        chats.map((chat) => ({ binding, chat })),
      );
      return { count: 1 };
    },

    async listEntries({ accountId, chat, query, before, limit }) {
      const account = accountNamed(directory, accountId);
      const binding = account.binding.id;
      const last = before ? await getEntry(sql, binding, rowId(before) ?? 0) : undefined;
      if (before && !last) throw new UserError("`before` must be the id of one of this account's entries.");
      const entries = await findEntries(journal, {
        binding,
        chats: chat ? await chatsNamed(sql, account, chat) : undefined,
        terms: query.trim() ? termsSought(query) : undefined,
        before: last,
        limit: pageSize(limit),
      });
      return { entries: entries.map(describeEntry) };
    },
  };
}
