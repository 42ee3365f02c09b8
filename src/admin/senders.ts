import type { MessageInitShape } from "@bufbuild/protobuf";
import type { Received } from "../conversations/inbox.js";
import { subjectNamed } from "../conversations/naming.js";
import { allow, block } from "../conversations/people.js";
import type { SenderSchema } from "../gen/talon_imessage/admin/v1/admin_pb.js";
import { withoutService } from "../provider/imessage.js";
import { waitingWith } from "../store/queues.js";
import { deleteDecision, listSenders, type StoredSender } from "../store/senders.js";
import type { Sql } from "../store/sql.js";
import { UserError } from "../support/errors.js";
import { limits } from "../support/limits.js";
import { shorten } from "../support/text.js";
import { incomingText } from "./messages.js";
import { accountNamed, accountsByBinding, type Methods, pageSize, placeIn, placeToken, wakeChats } from "./requests.js";
import type { AdminServices } from "./services.js";

const SHOWN_TEXTS = 3;

export function describeSender(
  { binding: _binding, name, ...sender }: StoredSender,
  accountId = "",
): MessageInitShape<typeof SenderSchema> {
  return { ...sender, accountId, name: name ?? "", isGroup: sender.subject.includes(";") };
}

async function heldOf(sql: Sql, { binding, key }: StoredSender): Promise<{ held: number; texts: string[] }> {
  const rows = await waitingWith<Received, unknown>(sql, { binding, state: "held", direction: "in" }, [key]);
  return { held: rows.length, texts: rows.slice(-SHOWN_TEXTS).map((row) => shorten(incomingText(row.body), 300)) };
}

export function senderMethods({
  directory,
}: AdminServices): Methods<"listSenders" | "decideSender" | "forgetDecision"> {
  const { journal, signals } = directory.store;
  return {
    async listSenders({ accountId, limit, before, decision }) {
      const accounts = accountsByBinding(directory, accountId);
      const size = pageSize(limit || limits.pageSize);
      const senders: MessageInitShape<typeof SenderSchema>[] = [];
      let after = before ? placeIn(before) : undefined;
      // A caller that asks for no page gets them all, read a page at a time.
      do {
        const page = await listSenders(journal.sql, [...accounts.keys()], { after, decision, limit: size + 1 });
        for (const sender of page.slice(0, size)) {
          const held = decision === "waiting" && (await heldOf(journal.sql, sender));
          senders.push(Object.assign(describeSender(sender, accounts.get(sender.binding)?.settings.id), held));
        }
        const last = page.length > size ? page[size - 1] : undefined;
        after = last && [last.lastAt, last.binding, last.key];
        await new Promise(setImmediate);
      } while (after && !limit && !before);
      return { senders, next: after && placeToken(...after) };
    },

    async decideSender({ accountId, subject: typed, allow: isAllowed }) {
      const account = accountNamed(directory, accountId);
      const subject = await subjectNamed(journal.sql, account, typed.trim());
      const affected = await journal.write((tx) => (isAllowed ? allow : block)(tx, account.binding.id, subject));
      wakeChats(signals, affected);
      return { count: affected.length };
    },

    async forgetDecision({ accountId, subject: typed }) {
      const account = accountNamed(directory, accountId);
      const subject = withoutService(await subjectNamed(journal.sql, account, typed.trim()));
      if (await journal.write((tx) => deleteDecision(tx, account.binding.id, subject))) return { count: 1 };
      throw new UserError("They have been neither allowed nor blocked here. What the config says is changed there.", {
        kind: "not_found",
      });
    },
  };
}
