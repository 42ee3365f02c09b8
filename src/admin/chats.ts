import { randomUUID } from "node:crypto";
import type { MessageInitShape } from "@bufbuild/protobuf";
import type { Account } from "../accounts/context.js";
import { type Conversation, detailsOf, standingFrom, standingOf } from "../conversations/conversation.js";
import { prompt } from "../conversations/inbox.js";
import { handBack, takeOver } from "../conversations/modes.js";
import { chatsNamed, conversationNamed, knownConversation } from "../conversations/naming.js";
import type { ChatSchema, ListChatsRequest } from "../gen/talon_imessage/admin/v1/admin_pb.js";
import { subjectOfChat } from "../provider/imessage.js";
import { chatNames, chatsOutOfTheOrdinary, getChat, listChats, type StoredChat } from "../store/chats.js";
import { latestHandOff } from "../store/entries.js";
import type { BindingId } from "../store/ids.js";
import { rulesFor, saveMode } from "../store/rules.js";
import { pageEntries } from "../store/search.js";
import type { Sql } from "../store/sql.js";
import { UserError } from "../support/errors.js";
import { shorten } from "../support/text.js";
import { describeEntry } from "./entries.js";
import { accountNamed, accountsByBinding, type Methods, pageSize, placeIn, placeToken, wakeChats } from "./requests.js";
import type { AdminServices } from "./services.js";

type Described = MessageInitShape<typeof ChatSchema>;

const MOST_CHATS = 500;
const MOST_MATCHES = 5000;
const ANSWER_NOW = "This chat is yours again. Answer what is still open, or if nothing is, answer exactly [SILENT].";
const FILTERS: Record<string, (chat: Described) => unknown> = {
  "": () => true,
  attention: ({ needs, paused }) => needs || paused,
  human: ({ takeover }) => takeover,
  group: ({ type }) => type === "group",
};

export async function describeChat(
  sql: Sql,
  { binding, settings }: Account,
  chat: StoredChat,
  hasDraft = false,
): Promise<Described> {
  const { id, type, subject, activeAt } = chat;
  const rules = await rulesFor(sql, { binding: binding.id, chat: id, subject });
  const isTaken = standingFrom({ ...rules, paused: null }, settings) === "human";
  const isHandedOff = isTaken && rules.takeover === "hand_off";
  const [last] = await pageEntries(sql, { binding: binding.id, chats: [id, String(subject)], limit: 1 });
  const needs = {
    hand_off: isHandedOff,
    draft: hasDraft,
    loop: rules.paused === "loop",
    unanswered: isTaken && rules.takeover === "operator" && last?.author === "person" && last.reason === "human",
  };
  return {
    accountId: settings.id,
    id,
    type,
    subject,
    activeAt,
    name: settings.personAt.get(subject)?.name ?? chat.name ?? "",
    service: detailsOf(chat)?.chat.service,
    mode: standingFrom(rules, settings),
    paused: rules.paused ?? "",
    decision: rules.decision ?? "",
    needs: Object.entries(needs).find(([, applies]) => applies)?.[0] ?? "",
    ...(isTaken && { takeover: rules.takeover ?? "", takeoverUntil: rules.takeoverUntil ?? 0 }),
    handOffReason: isHandedOff ? (await latestHandOff(sql, { binding: binding.id, chat: id }))?.text : "",
    last: last && describeEntry({ ...last, text: shorten(last.text, 200) }),
  };
}

/** In any letter case and with any accents, and a number in any spelling. */
async function subjectsLike(sql: Sql, accounts: Map<BindingId, Account>, typed: string): Promise<string[]> {
  const plain = (text: string): string => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();
  const words = plain(typed.trim());
  const digits = /^[\d\s()+.-]+$/.test(words) && words.replace(/\D/g, "").replace(/^0+/, "");
  const matches = (await chatNames(sql, [...accounts.keys()])).filter(({ binding, subject, name }) => {
    const called = accounts.get(binding)?.settings.personAt.get(subject)?.name ?? name;
    return (called && plain(called).includes(words)) || (!subject.includes(";") && subject.includes(digits || words));
  });
  return matches.slice(0, MOST_MATCHES).map(({ subject }) => subject);
}

export function chatMethods({ directory }: AdminServices): Methods<"listChats" | "pauseChat" | "setChatMode"> {
  const { journal, signals } = directory.store;
  const { sql } = journal;

  async function page(
    { accountId, chat, query, only, before }: ListChatsRequest,
    limit: number,
  ): Promise<{ chats: Described[]; next: string }> {
    const accounts = accountsByBinding(directory, accountId);
    const bindings = [...accounts.keys()];
    const keep = Object.hasOwn(FILTERS, only) && FILTERS[only];
    if (!keep) throw new UserError("`only` must be attention, human or group.");
    const unusual = await chatsOutOfTheOrdinary(sql, bindings, MOST_MATCHES / 2);
    let among = ["attention", "human"].includes(only)
      ? unusual.all.flatMap((id) => [id, subjectOfChat(id)])
      : undefined;
    if (query.trim()) among = await subjectsLike(sql, accounts, query);
    const named = chat && (await conversationNamed(sql, accountNamed(directory, accountId), chat));
    const after = before ? placeIn(before) : undefined;
    const rows = named
      ? [named.known].filter((row) => row !== undefined)
      : await listChats(sql, { bindings, among, type: only === "group" ? only : undefined, after, limit: limit + 1 });
    const chats: Described[] = [];
    for (const row of rows.slice(0, limit))
      chats.push(
        await describeChat(
          sql,
          accounts.get(row.binding) as Account,
          row,
          unusual.withDrafts.has(`${row.binding} ${row.id}`),
        ),
      );
    const last = rows.length > limit && rows[limit - 1];
    return { chats: chats.filter(keep), next: last ? placeToken(last.lastAt, last.binding, last.id) : "" };
  }

  async function change(
    accountId: string,
    typed: string,
    work: (tx: Sql, conversation: Conversation) => Promise<unknown>,
  ): Promise<void> {
    const account = accountNamed(directory, accountId);
    const { subject, ...named } = await knownConversation(sql, account, typed);
    const chats = await chatsNamed(sql, account, typed);
    await journal.write(async (tx) => {
      for (const chat of chats) await work(tx, { ...named, subject, chat });
    });
    wakeChats(
      signals,
      chats.map((chat) => ({ binding: account.binding.id, chat })),
    );
  }

  return {
    async listChats(request) {
      const { limit, before, query, only, chat } = request;
      if (limit || before || query || only || chat) return page(request, pageSize(limit));
      const first = await page({ ...request, only: "attention" }, MOST_CHATS);
      const latest = await page(request, MOST_CHATS);
      const chats = [...first.chats, ...latest.chats.filter(({ needs, paused }) => !needs && !paused)];
      return { chats: chats.slice(0, MOST_CHATS) };
    },

    async pauseChat({ accountId, chat: typed, paused }) {
      await change(accountId, typed, (tx, { binding, chat }) =>
        saveMode(tx, binding.id, chat, { paused: paused ? "operator" : null }),
      );
      return { count: 1 };
    },

    async setChatMode({ accountId, chat: typed, mode: wanted, answer }) {
      const mode = (["", "agent", "review", "human", "paused"] as const).find(
        (each) => each === wanted.trim().toLowerCase(),
      );
      if (mode === undefined) throw new UserError("The modes are agent, review, human and paused.");
      const account = accountNamed(directory, accountId);
      const named = await knownConversation(sql, account, typed);
      if (answer && (mode === "human" || mode === "paused"))
        throw new UserError("`answer` is for handing a chat back.");
      await change(accountId, typed, async (tx, conversation) => {
        await saveMode(tx, account.binding.id, conversation.chat, { paused: mode === "paused" ? "operator" : null });
        if (mode === "paused") return;
        const wasTaken = (await standingOf(tx, conversation)) === "human";
        await (mode === "human" ? takeOver(tx, conversation) : handBack(tx, conversation, mode || undefined));
        if (answer && wasTaken && conversation.chat === named.chat)
          await prompt(tx, conversation, "operator", { key: `handback-${randomUUID()}`, note: ANSWER_NOW });
      });
      return describeChat(sql, account, (await getChat(sql, account.binding.id, named.chat)) as StoredChat);
    },
  };
}
