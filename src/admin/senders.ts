import type { MessageInitShape } from "@bufbuild/protobuf";
import type { Account } from "../accounts/context.js";
import { identityOf } from "../conversations/chat-id.js";
import { conversationWith } from "../conversations/conversation.js";
import type { Received } from "../conversations/inbox.js";
import { subjectNamed } from "../conversations/naming.js";
import type { SenderSchema } from "../gen/talon_imessage/admin/v1/admin_pb.js";
import { allowSender, blockSender, forgetDecision } from "../operations/decide-sender.js";
import { recordOptOut, undoAnyOptOut, undoRecordedOptOut } from "../operations/set-opt-out.js";
import { parseAddress } from "../provider/address.js";
import { waitingWith } from "../store/queues.js";
import { listSenders, type StoredSender } from "../store/senders.js";
import type { Sql } from "../store/sql.js";
import { UserError } from "../support/errors.js";
import { limits } from "../support/limits.js";
import { shorten } from "../support/text.js";
import { incomingText } from "./messages.js";
import { accountNamed, accountsByBinding, type Methods, pageSize, placeIn, placeToken } from "./requests.js";
import type { AdminServices } from "./services.js";

const SHOWN_TEXTS = 3;

export function describeSender(
  { binding: _binding, name, ...sender }: StoredSender,
  { settings }: Account,
): MessageInitShape<typeof SenderSchema> {
  return {
    ...sender,
    accountId: settings.id,
    name: name ?? "",
    isGroup: identityOf(settings, sender.key).type === "group",
  };
}

async function heldOf(sql: Sql, { binding, key }: StoredSender): Promise<{ held: number; texts: string[] }> {
  const rows = await waitingWith<Received, unknown>(sql, { binding, state: "held", direction: "in" }, [key]);
  return { held: rows.length, texts: rows.slice(-SHOWN_TEXTS).map((row) => shorten(incomingText(row.body), 300)) };
}

export function senderMethods({
  directory,
  actor,
}: AdminServices): Methods<"listSenders" | "decideSender" | "forgetDecision" | "setOptOut"> {
  const { journal } = directory.store;

  return {
    async listSenders({ accountId, limit, before, decision }) {
      const accounts = accountsByBinding(directory, accountId);
      const size = pageSize(limit || limits.pageSize);
      const after = before ? placeIn(before) : undefined;
      const page = await listSenders(journal.sql, [...accounts.keys()], { after, decision, limit: size + 1 });
      const senders: MessageInitShape<typeof SenderSchema>[] = [];
      for (const sender of page.slice(0, size)) {
        const held = decision === "waiting" && (await heldOf(journal.sql, sender));
        senders.push(Object.assign(describeSender(sender, accounts.get(sender.binding) as Account), held));
      }
      const last = page.length > size ? page[size - 1] : undefined;
      return { senders, next: last && placeToken(last.lastAt, last.binding, last.key) };
    },

    async decideSender({ accountId, subject: typed, allow }) {
      const account = accountNamed(directory, accountId);
      const sender = await subjectNamed(journal.sql, account, typed.trim());
      return { count: await journal.write((tx) => (allow ? allowSender : blockSender)(tx, actor, account, sender)) };
    },

    async setOptOut({ accountId, address: typed, optedOut }) {
      const account = accountNamed(directory, accountId);
      const address = parseAddress(identityOf(account.settings, typed).subject);
      if (!address) throw new UserError("That is not a number with + and its country code, or an e-mail address.");
      const operation = optedOut ? recordOptOut : actor.scope === "admin" ? undoAnyOptOut : undoRecordedOptOut;
      await journal.write(async (tx) => operation(tx, actor, await conversationWith(tx, account, address)));
      return { count: 1 };
    },

    async forgetDecision({ accountId, subject: typed }) {
      const account = accountNamed(directory, accountId);
      const sender = await subjectNamed(journal.sql, account, typed.trim());
      await journal.write((tx) => forgetDecision(tx, actor, account, sender));
      return { count: 1 };
    },
  };
}
