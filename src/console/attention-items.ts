/** Everything that waits for a person, in one shape. */

import type { Chat, Draft, Message, Sender } from "../gen/talon_imessage/admin/v1/admin_pb.js";
import {
  allowing,
  approving,
  blocking,
  discarding,
  dropping,
  pausing,
  retrying,
  settingMode,
  type Who,
} from "./actions.js";
import { admin } from "./api.js";
import type { Action } from "./feedback.js";
import { plain, plural, titleOf } from "./words.js";

export interface AttentionItem {
  key: string;
  kind: string;
  title: string;
  isGroup: boolean;
  accountId: string;
  chat?: string;
  messageId?: string;
  cause: string;
  remedy: string;
  /** Other people's words. */
  texts: string[];
  actions: { label: string; action: Action; outcome: string }[];
}

const LISTED = 200;

const REMEDIES: Record<string, string> = {
  unknown_outcome: "A retry looks for it in the provider's history first.",
  delivery_failed: "Check the address, then retry.",
  model_error: "Check the agent's model.",
};

function ofChat(chat: Chat): AttentionItem[] {
  const common = {
    key: `${chat.needs} ${chat.accountId} ${chat.id}`,
    title: titleOf(chat),
    isGroup: chat.type === "group",
    accountId: chat.accountId,
    chat: chat.id,
  };
  const waiting = {
    hand_off: { kind: "Handed off", cause: "The agent asked for a person.", texts: [chat.handOffReason] },
    unanswered: { kind: "Unanswered", cause: "They wrote after it was taken over.", texts: [chat.last?.text ?? ""] },
  }[chat.needs];
  if (waiting)
    return [
      {
        ...common,
        ...waiting,
        remedy: "Open the chat and answer, then hand it back.",
        actions: [{ label: "Hand back", action: settingMode(chat, ""), outcome: "Handed back" }],
      },
    ];
  if (!chat.paused) return [];
  const cause = chat.paused === "loop" ? "It went back and forth like two machines." : "An operator paused it.";
  return [
    {
      ...common,
      kind: "Paused",
      cause,
      remedy: "Its texts wait until you resume it.",
      texts: [],
      actions: [{ label: "Resume", action: pausing(chat, false), outcome: "Resumed" }],
    },
  ];
}

function about(
  chats: Chat[],
  accountId: string,
  id: string,
): Pick<AttentionItem, "title" | "isGroup" | "accountId" | "chat"> {
  const chat = chats.find((each) => each.accountId === accountId && each.id === id);
  return {
    accountId,
    chat: id,
    isGroup: id.includes(";+;"),
    title: chat ? titleOf(chat) : (id.split(";").at(-1) ?? id),
  };
}

function ofDraft({ id, accountId, chat, kind, text, files, overtaken }: Draft, chats: Chat[]): AttentionItem {
  return {
    ...about(chats, accountId, chat),
    key: `draft ${id}`,
    kind: "Draft",
    cause: overtaken ? "The chat has moved on since the agent wrote this." : "The agent's replies here need approval.",
    remedy: "Open the chat to edit it.",
    texts: [kind === "text" ? text : `${plain(kind)}: ${text}`, ...files.map(({ name }) => `File: ${name}`)],
    actions: [
      { label: "Approve", action: approving(id), outcome: "Approved" },
      { label: "Discard", action: discarding(id), outcome: "Discarded" },
    ],
  };
}

export function whoIs({ accountId, subject, name, isGroup, decision }: Sender): Who {
  return { accountId, subject, decision, title: isGroup ? `the group ${name || subject}` : subject };
}

function ofStranger(sender: Sender): AttentionItem {
  const { accountId, subject, name, isGroup, messages, held, texts } = sender;
  return {
    key: `stranger ${accountId} ${subject}`,
    kind: "Stranger",
    accountId,
    isGroup,
    texts,
    title: name || subject,
    cause: `Not let in. They have sent ${plural(messages, "text")}${held < messages ? `, of which ${held} ${held === 1 ? "is" : "are"} kept` : ""}.`,
    remedy:
      held > 0
        ? `Allowing them passes ${plural(held, "text")} to the agent.`
        : "Allowing them lets their next text in.",
    actions: [
      { label: "Allow", action: allowing(whoIs(sender)), outcome: "Allowed" },
      { label: "Block", action: blocking(whoIs(sender)), outcome: "Blocked" },
    ],
  };
}

function ofDeadLetter(
  { id, accountId, chat, direction, reason, detail, text, finishedAt }: Message,
  chats: Chat[],
): AttentionItem {
  return {
    ...about(chats, accountId, chat),
    key: `dead ${id} ${finishedAt}`,
    messageId: id,
    kind: direction === "in" ? "Never reached the agent" : "Not delivered",
    cause: detail || plain(reason),
    remedy: REMEDIES[reason] ?? "Retry it once that is put right, or drop it.",
    texts: [text],
    actions: [
      { label: "Retry", action: retrying(id), outcome: "Queued again" },
      { label: "Drop", action: dropping(id), outcome: "Dropped" },
    ],
  };
}

export async function loadAttentionItems(): Promise<AttentionItem[]> {
  const [{ chats }, { drafts }, { senders }, { messages }] = await Promise.all([
    admin.listChats({ only: "attention", limit: LISTED }),
    admin.listDrafts({ limit: LISTED }),
    admin.listSenders({ decision: "waiting", limit: LISTED }),
    admin.listMessages({ state: "dead", limit: LISTED }),
  ]);
  return [
    ...chats.flatMap(ofChat),
    ...drafts.map((draft) => ofDraft(draft, chats)),
    ...senders.map(ofStranger),
    ...messages.map((message) => ofDeadLetter(message, chats)),
  ];
}
