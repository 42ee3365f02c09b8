import type { MessageInitShape } from "@bufbuild/protobuf";
import type { Account } from "../accounts/context.js";
import { conversationOf } from "../conversations/conversation.js";
import { type DraftRow, isOvertaken } from "../conversations/drafts.js";
import { chatsNamed } from "../conversations/naming.js";
import type { DraftSchema } from "../gen/talon_imessage/admin/v1/admin_pb.js";
import { decideDraft } from "../operations/decide-draft.js";
import { contentFault } from "../outbound/accept.js";
import { entriesOf } from "../store/entries.js";
import { listMessages } from "../store/reports.js";
import type { Sql } from "../store/sql.js";
import { refusal, UserError } from "../support/errors.js";
import { messageNamed } from "./messages.js";
import { accountNamed, accountsByBinding, type Methods, pageSize, rowId } from "./requests.js";
import type { AdminServices } from "./services.js";

async function describeDraft(sql: Sql, account: Account, row: DraftRow): Promise<MessageInitShape<typeof DraftSchema>> {
  const unsent = (await entriesOf(sql, [row.id])).filter(({ state }) => state === null);
  return {
    id: String(row.id),
    accountId: account.settings.id,
    chat: row.chat,
    kind: unsent[0]?.kind,
    text: unsent[0]?.extras.source ?? unsent.map(({ text }) => text).join("\n\n"),
    files: row.body.files.map(({ name, voiceNote }) => ({ name, voiceNote })),
    createdAt: row.createdAt,
    overtaken: await isOvertaken(sql, await conversationOf(sql, account, { chat: row.chat }), row),
  };
}

export function draftMethods({ directory, actor }: AdminServices): Methods<"listDrafts" | "decideDraft"> {
  const { journal } = directory.store;
  const { sql } = journal;
  return {
    async listDrafts({ accountId, chat, limit, after }) {
      const accounts = accountsByBinding(directory, accountId);
      const rows = await listMessages(sql, {
        bindings: [...accounts.keys()],
        state: "queued",
        hold: "review",
        afterId: rowId(after) ?? 0,
        limit: pageSize(limit),
        chats: chat ? await chatsNamed(sql, accountNamed(directory, accountId), chat) : undefined,
      });
      return {
        drafts: await Promise.all(
          rows.map((row) => describeDraft(sql, accounts.get(row.binding ?? 0) as Account, row as DraftRow)),
        ),
      };
    },

    async decideDraft({ id, approve: isApproved, text }) {
      const named = await messageNamed(directory, id);
      const account = accountNamed(directory, named.accountId ?? "?");
      if (text && !isApproved) throw new UserError("`text` goes with `approve`.");
      const fault = text && contentFault({ text, attachments: [], externalConversationId: named.chat });
      if (fault) throw refusal(fault);
      await journal.write((tx) => decideDraft(tx, actor, account, { id: named.id, approve: isApproved, text }));
      return { count: 1 };
    },
  };
}
