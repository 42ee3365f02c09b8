/** What stands at the end of a thread and has not been sent: the agent's drafts, and our own sends on their way. */

import type { JSX } from "preact";
import type { Chat, Draft } from "../gen/talon_imessage/admin/v1/admin_pb.js";
import { approving, discarding } from "./actions.js";
import { ActionButton } from "./feedback.js";
import { useCanOperate } from "./queries.js";
import { dismiss, type Outgoing, putBackInBox, send, setEdit, useUnsent } from "./unsent.js";
import { dayAndTime, plain, tapback } from "./words.js";

export function Pending({ chat, drafts, keys }: { chat: Chat; drafts: Draft[]; keys: Set<string> }): JSX.Element {
  const { outgoing, edits } = useUnsent(chat);
  return (
    <>
      {outgoing
        .filter(({ key }) => !keys.has(key))
        .map((message) => (
          <OutgoingBubble key={message.key} chat={chat} message={message} />
        ))}
      {drafts.map((draft) =>
        draft.kind === "tool" ? (
          <CallCard key={draft.id} draft={draft} />
        ) : (
          <DraftCard key={draft.id} chat={chat} draft={draft} edited={edits[draft.id]} />
        ),
      )}
      {Object.entries(edits)
        .filter(([id]) => !drafts.some((draft) => draft.id === id))
        .map(([id, text]) => (
          <LeftEdit key={`edit ${id}`} chat={chat} id={id} text={text} />
        ))}
    </>
  );
}

function OutgoingBubble({ chat, message }: { chat: Chat; message: Outgoing }): JSX.Element {
  const { text, file, failure } = message;
  const edit = (): void => {
    dismiss(chat, message);
    putBackInBox(chat, message);
  };
  return (
    <li class="message operator">
      <div class={failure ? "bubble unsent" : "bubble"}>
        {file && <bdi>{file.name}</bdi>}
        {text && <p dir="auto">{text}</p>}
      </div>
      {failure ? (
        <>
          <p class="aside bad" role="alert">
            Not sent. {failure.text}
          </p>
          <div class="actions">
            <button type="button" onClick={edit}>
              Edit
            </button>
            <button
              type="button"
              onClick={() => send(chat, failure.isColleague ? { ...message, seen: undefined } : message)}
            >
              {failure.isColleague ? "Send anyway" : "Try again"}
            </button>
          </div>
        </>
      ) : (
        <span class="meta">Sending…</span>
      )}
    </li>
  );
}

function DraftCard({ chat, draft, edited }: { chat: Chat; draft: Draft; edited: string | undefined }): JSX.Element {
  const { id, kind, plainText, files, overtaken } = draft;
  const isEditable = useCanOperate() && kind === "text";
  const forget = (): void => setEdit(chat, id, undefined);
  return (
    <li class="draft">
      <h3>The agent's draft {overtaken && <span class="tag needs">The chat has moved on since</span>}</h3>
      {isEditable ? (
        <textarea
          aria-label="Draft"
          dir="auto"
          value={edited ?? plainText}
          onInput={({ currentTarget: { value } }) => setEdit(chat, id, value === plainText ? undefined : value)}
        />
      ) : (
        <p>
          {kind !== "text" && `${plain(kind)}: `}
          <bdi>{kind === "reaction" ? tapback(plainText) : plainText}</bdi>
        </p>
      )}
      {files.map(({ name }) => (
        <p key={name}>
          With the file <bdi>{name}</bdi>
        </p>
      ))}
      <div class="actions end">
        <ActionButton action={discarding(draft)} onDone={forget}>
          Discard
        </ActionButton>
        <ActionButton kind="filled" isOff={edited?.trim() === ""} action={approving(id, edited)} onDone={forget}>
          {edited === undefined ? "Approve" : "Send as edited"}
        </ActionButton>
      </div>
    </li>
  );
}

function CallCard({ draft }: { draft: Draft }): JSX.Element {
  return (
    <li class="draft">
      <h3>
        The agent wants to call <code>{draft.tool}</code>
      </h3>
      <pre>{draft.arguments}</pre>
      {draft.question && (
        <p>
          <bdi>{draft.sender}</bdi> wrote: <q dir="auto">{draft.question}</q>
        </p>
      )}
      <p class="muted">It expires on {dayAndTime(draft.expiresAt)}.</p>
      <div class="actions end">
        <ActionButton action={discarding(draft)}>Refuse</ActionButton>
        <ActionButton kind="filled" action={approving(draft.id)}>
          Approve
        </ActionButton>
      </div>
    </li>
  );
}

/** A takeover or a colleague has ended the draft that these words were for. */
function LeftEdit({ chat, id, text }: { chat: Chat; id: string; text: string }): JSX.Element {
  const keep = (): void => {
    setEdit(chat, id, undefined);
    putBackInBox(chat, { text });
  };
  return (
    <li class="draft">
      <h3>That draft is gone, and your edit was not sent</h3>
      <pre dir="auto">{text}</pre>
      <div class="actions end">
        <button type="button" onClick={() => setEdit(chat, id, undefined)}>
          Discard my edit
        </button>
        <button type="button" onClick={keep}>
          Put it in the reply box
        </button>
      </div>
    </li>
  );
}
