import { chatsNamed } from "../conversations/conversation.js";
import { wordsOf } from "../conversations/record.js";
import { contentOf } from "../conversations/schedules.js";
import { expireLinkedFiles } from "../store/linked-files.js";
import { endSchedules, getSchedule, pendingSchedules } from "../store/schedules.js";
import { UserError } from "../support/errors.js";
import { accountNamed, type Methods, pageSize, rowId } from "./requests.js";
import type { AdminServices } from "./services.js";

export function scheduleMethods({ directory }: AdminServices): Methods<"listSchedules" | "cancelSchedule"> {
  const { journal } = directory.store;
  return {
    async listSchedules({ accountId, chat, limit: asked, after: place }) {
      const account = accountNamed(directory, accountId);
      const [dueAt, id] = place.split("-").map(rowId);
      if (place && !(dueAt && id)) throw new UserError("`after` must be the `next` of an earlier answer.");
      const limit = pageSize(asked);
      const found = await pendingSchedules(journal.sql, {
        binding: account.binding.id,
        chats: chat ? await chatsNamed(journal.sql, account, chat) : undefined,
        after: dueAt && id ? { dueAt, id } : undefined,
        limit: limit + 1,
      });
      const schedules = found.slice(0, limit).map((each) => {
        const { text = "", files, prompt } = contentOf(each);
        return {
          ...each,
          id: String(each.id),
          accountId: account.settings.id,
          every: each.every ?? "",
          text: wordsOf({ text, extras: { files } }),
          prompt,
        };
      });
      const last = found.length > limit && schedules.at(-1);
      return { schedules, next: last ? `${last.dueAt}-${last.id}` : "" };
    },

    async cancelSchedule({ id }) {
      const found = await getSchedule(journal.sql, rowId(id.replace(/^r/, "")) ?? 0);
      if (!found) throw new UserError(`There is no schedule ${id}.`, { kind: "not_found" });
      return journal.write(async (tx) => {
        const count = await endSchedules(tx, { binding: found.binding, id: found.id });
        if (count === 0)
          throw new UserError(`Schedule ${id} has already fired or been cancelled.`, { kind: "wrong_state" });
        await expireLinkedFiles(tx, contentOf(found).files?.flatMap(({ stored }) => stored ?? []) ?? []);
        return { count };
      });
    },
  };
}
