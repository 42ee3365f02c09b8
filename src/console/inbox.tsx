import type { JSX } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import type { Chat, Entry } from "../gen/talon_imessage/admin/v1/admin_pb.js";
import { admin, causeOf } from "./api.js";
import { Avatar, Name } from "./avatar.js";
import { Conversation } from "./conversation.js";
import { ActionButton } from "./feedback.js";
import { useLive, useSteady } from "./live.js";
import { chatLink, type Route } from "./route.js";
import { AUTHORS, briefly, lineOf, MODES, NEEDS, titleOf } from "./words.js";

const PAGE = 50;
const MOST_ACCOUNTS_SEARCHED = 25;
const FILTERS = { "": "All", attention: "Needs you", human: "Taken over", group: "Groups" };

type Sought = { accountId: string; only: string; query: string };

const keyOf = ({ accountId, id }: Chat): string => `${accountId} ${id}`;

export function Inbox({ route, accounts }: { route: Route; accounts: string[] }): JSX.Element {
  const [typed, setTyped] = useState("");
  const [sought, setSought] = useState<Sought>({ accountId: "", only: "", query: "" });
  useEffect(() => {
    const timer = setTimeout(() => setSought((last) => ({ ...last, query: typed.trim() })), 200);
    return () => clearTimeout(timer);
  }, [typed]);
  const { accountId, chat } = route;
  return (
    <div class={chat ? "inbox reading" : "inbox"}>
      <section class="chats" aria-label="Conversations">
        <div class="finder">
          <input
            type="search"
            aria-label="Search"
            placeholder="Search names, numbers and words"
            value={typed}
            onInput={(event) => setTyped(event.currentTarget.value)}
          />
          <div class="filters">
            {Object.entries(FILTERS).map(([only, label]) => (
              <button
                key={only}
                type="button"
                aria-pressed={sought.only === only}
                onClick={() => setSought({ ...sought, only })}
              >
                {label}
              </button>
            ))}
          </div>
          {accounts.length > 1 && (
            <select
              aria-label="Account"
              onChange={(event) => setSought({ ...sought, accountId: event.currentTarget.value })}
            >
              <option value="">All accounts</option>
              {accounts.map((id) => (
                <option key={id}>{id}</option>
              ))}
            </select>
          )}
        </div>
        <div class="scroll" key={JSON.stringify(sought)}>
          <ChatList sought={sought} route={route} hasAccounts={accounts.length > 0} />
          {sought.query && <Found query={sought.query} accounts={sought.accountId ? [sought.accountId] : accounts} />}
        </div>
      </section>
      {accountId && chat ? (
        <Conversation key={`${accountId} ${chat}`} accountId={accountId} id={chat} />
      ) : (
        <p class="blank">Choose a conversation.</p>
      )}
    </div>
  );
}

function ChatList({ sought, route, hasAccounts }: { sought: Sought; route: Route; hasAccounts: boolean }): JSX.Element {
  // Only the first page is asked for again, so that a long list costs no more than a short one.
  const { value, update } = useLive<{ chats: Chat[]; next: string; isLong?: boolean }>(async (last) => {
    const { chats, next } = await admin.listChats({ ...sought, limit: PAGE });
    const fresh = new Set(chats.map(keyOf));
    return last?.isLong
      ? { ...last, chats: [...chats, ...last.chats.filter((chat) => !fresh.has(keyOf(chat)))] }
      : { chats, next };
  });
  const list = useRef<HTMLUListElement>(null);
  const chats = useSteady(value?.chats ?? [], keyOf, list);
  async function more(): Promise<void> {
    const page = await admin.listChats({ ...sought, limit: PAGE, before: value?.next });
    update((last) => ({
      chats: [...new Map([...last.chats, ...page.chats].map((chat) => [keyOf(chat), chat])).values()],
      next: page.next,
      isLong: true,
    }));
  }
  const none =
    sought.query || sought.only
      ? "No conversation matches."
      : hasAccounts
        ? "No conversations yet. Text the account to begin."
        : "No accounts yet.";
  return (
    <>
      <ul ref={list}>
        {chats.map((chat) => (
          <ChatRow
            key={keyOf(chat)}
            chat={chat}
            isOpen={chat.id === route.chat && chat.accountId === route.accountId}
          />
        ))}
      </ul>
      {value && chats.length === 0 && <p class="empty">{none}</p>}
      {value?.next && (
        <ActionButton kind="more" action={{ run: more }}>
          Show more
        </ActionButton>
      )}
    </>
  );
}

function ChatRow({ chat, isOpen }: { chat: Chat; isOpen: boolean }): JSX.Element {
  const { accountId, id, name, type, mode, needs, last } = chat;
  const author = last && AUTHORS[last.author];
  return (
    <li>
      <a class="chat" href={chatLink(accountId, id)} aria-current={isOpen ? "true" : undefined}>
        <Avatar name={name} isGroup={type === "group"} />
        <Name title={titleOf(chat)} isGroup={type === "group"} />
        <time>{last && briefly(last.at)}</time>
        <span class="last">
          {author && `${author}: `}
          <bdi>{last && lineOf(last)}</bdi>
        </span>
        <span class="tags">
          {needs && <span class="tag needs">{NEEDS[needs]}</span>}
          <span class={`tag ${mode}`}>{MODES[mode]}</span>
          <span class="muted">
            {accountId}
            {/sms|rcs/i.test(chat.service) && ` · ${chat.service}`}
          </span>
        </span>
      </a>
    </li>
  );
}

function Found({ query, accounts }: { query: string; accounts: string[] }): JSX.Element {
  const { value = [], error } = useLive<{ accountId: string; entry: Entry }[]>(async (last) => {
    const search = async (accountId: string) =>
      (await admin.listEntries({ accountId, query })).entries.map((entry) => ({ accountId, entry }));
    return (
      last ??
      (await Promise.all(accounts.slice(0, MOST_ACCOUNTS_SEARCHED).map(search)))
        .flat()
        .sort((a, b) => b.entry.at - a.entry.at)
        .slice(0, PAGE)
    );
  });
  return (
    <>
      <h2>Messages</h2>
      <ul>
        {value.map(({ accountId, entry }) => (
          <li key={entry.id}>
            <a class="chat found" href={chatLink(accountId, entry.chat)}>
              <Name
                title={entry.senderName || entry.sender || AUTHORS[entry.author] || ""}
                isGroup={entry.chat.includes(";+;")}
              />
              <time>{briefly(entry.at)}</time>
              <bdi class="last">{lineOf(entry)}</bdi>
            </a>
          </li>
        ))}
      </ul>
      {value.length === 0 && <p class="empty">{error ? causeOf(error) : "No message has those words."}</p>}
      {accounts.length > MOST_ACCOUNTS_SEARCHED && (
        <p class="empty">Only {MOST_ACCOUNTS_SEARCHED} accounts were searched. Choose one to search it.</p>
      )}
    </>
  );
}
