import type { Account } from "../accounts/context.js";
import { allow, block } from "../conversations/people.js";
import { parseAddress } from "../provider/address.js";
import { peerOf, subjectOfChat, withoutService } from "../provider/imessage.js";
import { listMessages } from "../store/reports.js";
import { decisionOn, listSenders, type SenderPlace, type StoredSender } from "../store/senders.js";
import type { Sql } from "../store/sql.js";
import { UserError } from "../support/errors.js";
import { limits } from "../support/limits.js";
import { accountIds, accountNamed, type Methods, pageSize, wakeChats } from "./requests.js";
import type { AdminServices } from "./services.js";

/** A chat stands for whoever must be allowed in it: for a DM, that is the person. */
async function subjectNamed(sql: Sql, { binding, settings }: Account, typed: string): Promise<string> {
  const address = parseAddress(peerOf(typed) || typed, settings.region);
  if (address) return address;
  if (await decisionOn(sql, binding.id, withoutService(typed))) return typed;
  const [written] = typed
    ? await listMessages(sql, { accountId: settings.id, chat: typed, direction: "in", limit: 1 })
    : [];
  if (written) return written.subject;
  if (typed.includes(";")) return peerOf(typed) ? subjectOfChat(typed) : typed.replace(/^[^;]*\|/, "");
  throw new UserError(
    "That is not a listed sender, a number with + and its country code, an e-mail address or a chat GUID.",
  );
}

function tokenOf({ lastAt, binding, key }: SenderPlace): string {
  return Buffer.from(`${lastAt} ${binding} ${key}`).toString("base64url");
}

function placeOf(token: string): SenderPlace {
  const [, lastAt, binding, key] =
    /^(\d{1,15}) (\d{1,15}) (.*)$/s.exec(Buffer.from(token, "base64url").toString()) ?? [];
  if (key === undefined) throw new UserError("`before` must be the `next` of an earlier answer.");
  return { lastAt: Number(lastAt), binding: Number(binding), key };
}

export function senderMethods({ directory }: AdminServices): Methods<"listSenders" | "decideSender"> {
  const { journal, signals } = directory.store;
  return {
    async listSenders({ accountId, limit, before }) {
      const ids = accountIds(directory, accountId);
      const size = pageSize(limit || limits.pageSize);
      const senders: StoredSender[] = [];
      let after = before ? placeOf(before) : undefined;
      // A caller that asks for no page gets them all, read a page at a time.
      do {
        const page = await listSenders(journal.sql, [...ids.keys()], { after, limit: size + 1 });
        senders.push(...page.slice(0, size));
        after = page.length > size ? senders.at(-1) : undefined;
        await new Promise(setImmediate);
      } while (after && !limit && !before);
      return {
        senders: senders.map(({ binding, name, ...sender }) => ({
          ...sender,
          accountId: ids.get(binding),
          name: name ?? "",
        })),
        next: after && tokenOf(after),
      };
    },

    async decideSender({ accountId, subject: typed, allow: isAllowed }) {
      const account = accountNamed(directory, accountId);
      const subject = await subjectNamed(journal.sql, account, typed.trim());
      const affected = await journal.write((tx) => (isAllowed ? allow : block)(tx, account.binding.id, subject));
      wakeChats(signals, affected);
      return { count: affected.length };
    },
  };
}
