import { Code, ConnectError } from "@connectrpc/connect";
import type { JSX } from "preact";
import { useRef, useState } from "preact/hooks";
import type { Chat, Draft } from "../gen/talon_imessage/admin/v1/admin_pb.js";
import { approving, discarding } from "./actions.js";
import { admin, PATIENTLY } from "./api.js";
import { ActionButton, useAct } from "./feedback.js";
import { plain, tapback } from "./words.js";

const LARGEST_FILE_MIB = 100;

/** What is half typed in each chat, so that it survives a look at another. */
const unsent = new Map<string, string>();

const newKey = (): string => `console-${crypto.getRandomValues(new Uint32Array(4)).join("-")}`;

export function Composer({ chat }: { chat: Chat }): JSX.Element {
  const place = `${chat.accountId} ${chat.id}`;
  const [text, setText] = useState(unsent.get(place) ?? "");
  const [file, setFile] = useState<File>();
  const picker = useRef<HTMLInputElement>(null);
  // The same words keep their key, so a second press, or a try after a lost answer, sends nothing twice.
  const key = useRef(newKey());
  const act = useAct();

  function change(typed: string, chosen: File | undefined): void {
    unsent.set(place, typed);
    key.current = newKey();
    setText(typed);
    setFile(chosen);
  }
  async function send(event: Event): Promise<void> {
    event.preventDefault();
    if (!text.trim() && !file) return;
    const sending = key.current;
    async function run(): Promise<void> {
      if (file && file.size > LARGEST_FILE_MIB * 2 ** 20)
        throw new ConnectError(`A file may have up to ${LARGEST_FILE_MIB} MiB.`, Code.InvalidArgument);
      const attached = file && { file: new Uint8Array(await file.arrayBuffer()), fileName: file.name };
      await admin.send(
        { accountId: chat.accountId, to: chat.id, text, key: sending, now: true, ...attached },
        PATIENTLY,
      );
    }
    if (await act({ run }))
      change(key.current === sending ? "" : (unsent.get(place) ?? "").replace(text, ""), undefined);
  }
  return (
    <form class="composer" onSubmit={send}>
      {file && (
        <button
          type="button"
          class="attached"
          aria-label={`Remove ${file.name}`}
          onClick={() => change(text, undefined)}
        >
          {file.name} ×
        </button>
      )}
      <input
        ref={picker}
        type="file"
        hidden
        onChange={({ currentTarget: input }) => {
          change(text, input.files?.[0]);
          input.value = "";
        }}
      />
      <button type="button" class="round" aria-label="Attach a file" onClick={() => picker.current?.click()}>
        +
      </button>
      <textarea
        aria-label="Your reply"
        rows={1}
        dir="auto"
        placeholder={chat.takeover ? "Write a reply" : "Write beside the agent"}
        value={text}
        onInput={(event) => change(event.currentTarget.value, file)}
        onKeyDown={(event) => event.key === "Enter" && !event.shiftKey && !event.isComposing && send(event)}
      />
      <button type="submit" class="filled">
        Send
      </button>
    </form>
  );
}

export function DraftCard({ draft: { id, kind, text, files, overtaken } }: { draft: Draft }): JSX.Element {
  const [edited, setEdited] = useState(text);
  const isEdited = edited !== text;
  return (
    <li class="draft">
      <h3>The agent's draft {overtaken && <span class="tag needs">The chat has moved on since</span>}</h3>
      {kind === "text" ? (
        <textarea
          aria-label="Draft"
          dir="auto"
          value={edited}
          onInput={(event) => setEdited(event.currentTarget.value)}
        />
      ) : (
        <p>
          {plain(kind)}: <bdi>{tapback(text)}</bdi>
        </p>
      )}
      {files.map(({ name }) => (
        <p key={name}>
          With the file <bdi>{name}</bdi>
        </p>
      ))}
      <div class="actions end">
        <ActionButton action={discarding(id)}>Discard</ActionButton>
        <ActionButton kind="filled" isOff={isEdited && !edited.trim()} action={approving(id, isEdited ? edited : "")}>
          {isEdited ? "Send as edited" : "Approve"}
        </ActionButton>
      </div>
    </li>
  );
}
