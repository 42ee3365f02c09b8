import type { JSX } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import type { Chat } from "../gen/talon_imessage/admin/v1/admin_pb.js";
import { pausing, settingMode } from "./actions.js";
import { admin, causeOf } from "./api.js";
import { Name } from "./avatar.js";
import { Composer } from "./composer.js";
import { Details } from "./details.js";
import { ActionButton } from "./feedback.js";
import { useLive } from "./live.js";
import { Thread } from "./thread.js";
import { clock, MODES, titleOf } from "./words.js";

export function Conversation({ accountId, id }: { accountId: string; id: string }): JSX.Element {
  const { value, error } = useLive(async () => {
    const named = { accountId, chat: id };
    const [{ chats }, { drafts }, { schedules }] = await Promise.all([
      admin.listChats(named),
      admin.listDrafts(named),
      admin.listSchedules(named),
    ]);
    return { chat: chats[0], drafts, schedules };
  });
  const [showsDetails, setShowsDetails] = useState(false);
  const title = useRef<HTMLHeadingElement>(null);
  const chat = value?.chat;
  useEffect(() => title.current?.focus(), [Boolean(chat)]);
  if (!value || !chat)
    return (
      <p class="blank">
        {value ? <a href="#page=inbox">There is no such conversation.</a> : error ? causeOf(error) : "Loading…"}
      </p>
    );

  const isShut = chat.mode === "blocked" || chat.mode === "opted_out";
  const notice = noticeFor(chat);
  return (
    <section class={showsDetails ? "conversation detailed" : "conversation"} aria-label="Conversation">
      <header>
        <a class="back" href="#page=inbox" aria-label="Back to the inbox">
          ‹
        </a>
        <h2 ref={title} tabIndex={-1}>
          <Name title={titleOf(chat)} isGroup={chat.type === "group"} />
          <span class={`tag ${chat.mode}`}>{MODES[chat.mode]}</span>
        </h2>
        <button
          type="button"
          class="toggle"
          aria-expanded={showsDetails}
          onClick={() => setShowsDetails(!showsDetails)}
        >
          Details
        </button>
        <div class="actions">
          {!isShut && (
            <ActionButton kind="filled" action={settingMode(chat, chat.takeover ? "" : "human")}>
              {chat.takeover ? "Hand back" : "Take over"}
            </ActionButton>
          )}
          {chat.takeover && <ActionButton action={settingMode(chat, "", true)}>Hand back and answer</ActionButton>}
          {!isShut && (
            <ActionButton action={pausing(chat, !chat.paused)}>{chat.paused ? "Resume" : "Pause"}</ActionButton>
          )}
        </div>
      </header>
      <div class="talk">
        {notice && <p class="notice">{notice}</p>}
        <Thread chat={chat} drafts={value.drafts} />
        {!isShut && <Composer chat={chat} />}
      </div>
      <Details chat={chat} schedules={value.schedules} />
    </section>
  );
}

function noticeFor({ mode, paused, takeover, takeoverUntil, handOffReason }: Chat): string {
  if (mode === "blocked") return "Blocked. Nothing goes in or out.";
  if (mode === "opted_out") return "They have opted out. Only they can undo that, by texting START.";
  if (paused)
    return `Paused${paused === "loop" ? ", because it went back and forth like two machines" : ""}. Texts and the agent's replies wait.`;
  if (takeover === "hand_off") return `The agent handed this chat over: ${handOffReason}`;
  if (takeover === "owner") return `The owner is writing here, so the agent is silent until ${clock(takeoverUntil)}.`;
  return takeover && "You have this chat. The agent is silent until you hand it back.";
}
