import type { MessageInitShape } from "@bufbuild/protobuf";
import { chatsNamed } from "../conversations/naming.js";
import type { EntrySchema } from "../gen/talon_imessage/admin/v1/admin_pb.js";
import { getEntry } from "../store/entries.js";
import { findEntries, type ShownEntry } from "../store/search.js";
import { termsSought } from "../store/terms.js";
import { UserError } from "../support/errors.js";
import { accountNamed, type Methods, pageSize, rowId } from "./requests.js";
import type { AdminServices } from "./services.js";

export function describeEntry({
  id,
  message,
  guid,
  target,
  reason,
  extras,
  ...entry
}: ShownEntry): MessageInitShape<typeof EntrySchema> {
  const { files, edits, removed, change, error, card } = extras;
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
    error,
    card,
  };
}

export function entryMethods({ directory }: AdminServices): Methods<"listEntries"> {
  const { journal } = directory.store;
  const { sql } = journal;
  return {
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
      return {
        entries: entries.map((entry) =>
          Object.assign(describeEntry(entry), { senderName: account.settings.personAt.get(entry.sender)?.name }),
        ),
      };
    },
  };
}
