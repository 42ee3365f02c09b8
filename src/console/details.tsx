import type { JSX } from "preact";
import { exportAsJson } from "../client/export-person.js";
import type { Chat, Schedule } from "../gen/talon_imessage/admin/v1/admin_pb.js";
import { blocking, forgetting, settingMode } from "./actions.js";
import { admin, download, PATIENTLY } from "./api.js";
import { type Action, ActionButton } from "./feedback.js";
import { dayAndTime, titleOf } from "./words.js";

export function Details({ chat, schedules }: { chat: Chat; schedules: Schedule[] }): JSX.Element {
  const { accountId, subject, mode, type } = chat;
  const who = { ...chat, title: type === "group" ? `the group ${titleOf(chat)}` : titleOf(chat) };
  const person = { accountId, address: subject };
  const exporting: Action = {
    async run() {
      const pieces: string[] = [];
      for await (const piece of exportAsJson(admin, person, PATIENTLY)) pieces.push(piece);
      download(`${subject}.json`, pieces.join(""));
    },
  };
  const erasing: Action = {
    ask: {
      title: `Erase ${who.title}?`,
      detail: "Their messages, files and reminders, and the agent's memory of them, are deleted for good.",
      verb: "Erase",
    },
    async run() {
      const { unreached } = await admin.erasePerson(person, PATIENTLY);
      location.hash = "page=inbox";
      return `Erased ${who.title}. It could not reach: ${unreached.join(" ")}`;
    },
  };
  const cancelling = (id: string): Action => ({
    ask: { title: "Cancel this reminder?", detail: "It will not be sent.", verb: "Cancel it" },
    run: () => admin.cancelSchedule({ id }),
  });
  return (
    <aside aria-label="Details">
      <dl>
        <dt>{type === "group" ? "Group" : "Address"}</dt>
        <dd>{subject}</dd>
        <dt>Account</dt>
        <dd>
          {accountId}
          {chat.service && `, over ${chat.service}`}
        </dd>
      </dl>
      <h3>Reminders</h3>
      <ul>
        {schedules.map(({ id, dueAt, every, text, prompt }) => (
          <li key={id}>
            <bdi>{text || `Prompt: ${prompt}`}</bdi>
            <span class="muted">
              {dayAndTime(dueAt)}
              {every && `, and again by ${every}`}
            </span>
            <ActionButton action={cancelling(id)} label={`Cancel the reminder for ${dayAndTime(dueAt)}`}>
              Cancel
            </ActionButton>
          </li>
        ))}
      </ul>
      {schedules.length === 0 && <p class="muted">None.</p>}
      <h3>Manage</h3>
      <div class="stack">
        {(mode === "agent" || mode === "review") && (
          <ActionButton action={settingMode(chat, mode === "review" ? "agent" : "review")}>
            {mode === "review" ? "Stop reviewing replies" : "Review replies first"}
          </ActionButton>
        )}
        {type === "dm" && <ActionButton action={exporting}>Export their data</ActionButton>}
        {mode === "blocked" ? (
          <ActionButton action={forgetting(who)}>Unblock</ActionButton>
        ) : (
          <ActionButton kind="danger" action={blocking(who)}>
            Block
          </ActionButton>
        )}
        {type === "dm" && (
          <ActionButton kind="danger" action={erasing}>
            Erase their data
          </ActionButton>
        )}
      </div>
    </aside>
  );
}
