import { Fragment, type JSX } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import type { Chat, Draft, Entry } from "../gen/talon_imessage/admin/v1/admin_pb.js";
import { admin } from "./api.js";
import { Bubble } from "./bubble.js";
import { DraftCard } from "./composer.js";
import { ActionButton } from "./feedback.js";
import { Journey } from "./journey.js";
import { useLive } from "./live.js";
import { day, tapback } from "./words.js";

const PAGE = 50;
const ON_A_SCREEN = ["sent", "delivered", "read"];

/** Newest first, as the API gives them. */
type Loaded = { entries: Entry[]; hasOlder: boolean };

/** Older pages stay, unless so much has come that there would be a gap before them. */
function withLatest(last: Loaded | undefined, latest: Entry[]): Loaded {
  const seam = last?.entries.findIndex(({ id }) => id === latest[PAGE - 1]?.id) ?? -1;
  if (!last || seam < 0) return { entries: latest, hasOlder: latest.length === PAGE };
  const fresh = new Set(latest.map(({ id }) => id));
  return { ...last, entries: [...latest, ...last.entries.slice(seam).filter(({ id }) => !fresh.has(id))] };
}

/** Gives the entries that stand alone, and by GUID the tapbacks that sit on one. A person's latest replaces their last. */
function arranged(entries: Entry[]): { alone: Entry[]; tapbacks: Map<string, Map<string, string>> } {
  const tapbacks = new Map(entries.filter(({ guid }) => guid).map(({ guid }) => [guid, new Map<string, string>()]));
  const alone = entries.toReversed().filter(({ kind, author, sender, target, text, removed, state, reason }) => {
    const happened = author === "person" || ON_A_SCREEN.includes(state);
    const onTarget = kind === "reaction" && happened && tapbacks.get(target);
    if (onTarget) onTarget.set(sender, removed ? "" : tapback(text));
    return (
      !onTarget && !(happened && (kind === "edit" || kind === "unsend")) && !(state === "queued" && reason === "review")
    );
  });
  return { alone, tapbacks };
}

export function Thread({ chat, drafts }: { chat: Chat; drafts: Draft[] }): JSX.Element {
  const named = { accountId: chat.accountId, chat: chat.id, limit: PAGE };
  const { value, update } = useLive<Loaded>(async (last) => withLatest(last, (await admin.listEntries(named)).entries));
  const [opened, setOpened] = useState<Entry>();
  const pane = useRef<HTMLDivElement>(null);
  const place = useRef({ fromEnd: 0, oldest: "" });
  const { entries = [], hasOlder } = value ?? {};
  const oldest = entries.at(-1)?.id ?? "";

  // It follows new messages only from the end, and an older page leaves what is being read where it is.
  useLayoutEffect(() => {
    const { current } = pane;
    if (current && (place.current.fromEnd < 40 || place.current.oldest !== oldest))
      current.scrollTop = current.scrollHeight - current.clientHeight - place.current.fromEnd;
    place.current.oldest = oldest;
  });
  function noteScroll({
    currentTarget: { scrollHeight, clientHeight, scrollTop },
  }: {
    currentTarget: HTMLElement;
  }): void {
    place.current.fromEnd = scrollHeight - clientHeight - scrollTop;
  }
  async function older(): Promise<void> {
    const page = (await admin.listEntries({ ...named, before: oldest })).entries;
    update((last) => ({ entries: [...last.entries, ...page], hasOlder: page.length === PAGE }));
  }

  const { alone, tapbacks } = arranged(entries);
  return (
    <div class="thread" ref={pane} onScroll={noteScroll}>
      {hasOlder && (
        <ActionButton kind="more" action={{ run: older }}>
          Show earlier messages
        </ActionButton>
      )}
      <ol aria-label="Messages">
        {alone.map((entry, index) => (
          <Fragment key={entry.id}>
            {day(entry.at) !== day(alone[index - 1]?.at ?? 0) && <li class="day">{day(entry.at)}</li>}
            <Bubble
              entry={entry}
              chat={chat}
              answers={entries.find(({ guid }) => guid && guid === entry.target)}
              tapbacks={[...(tapbacks.get(entry.guid)?.values() ?? [])].join("")}
              onOpen={() => setOpened(entry)}
            />
          </Fragment>
        ))}
        {drafts.map((draft) => (
          <DraftCard key={`draft ${draft.id}`} draft={draft} />
        ))}
      </ol>
      {opened && <Journey id={opened.messageId} onClose={() => setOpened(undefined)} />}
    </div>
  );
}
