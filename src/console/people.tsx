import type { JSX } from "preact";
import { useRef, useState } from "preact/hooks";
import type { Sender } from "../gen/talon_imessage/admin/v1/admin_pb.js";
import { forgetting } from "./actions.js";
import { admin } from "./api.js";
import { whoIs } from "./attention-items.js";
import { Name } from "./avatar.js";
import { ActionButton } from "./feedback.js";
import { useLive, useSteady } from "./live.js";

const PAGE = 200;
const keyOf = ({ accountId, subject }: Sender): string => `${accountId} ${subject}`;

function Decided({ decision, title, verb }: { decision: string; title: string; verb: string }): JSX.Element {
  const [pages, setPages] = useState(1);
  const { value } = useLive(async () => {
    const list = await admin.listSenders({ decision, limit: PAGE });
    for (let page = 1; page < pages && list.next; page++) {
      const { senders, next } = await admin.listSenders({ decision, limit: PAGE, before: list.next });
      Object.assign(list, { senders: [...list.senders, ...senders], next });
    }
    return list;
  }, String(pages));
  const list = useRef<HTMLUListElement>(null);
  const senders = useSteady(value?.senders ?? [], keyOf, list);
  const current = new Set(value?.senders.map(keyOf));
  return (
    <section class="card" aria-label={title}>
      <h3>{title}</h3>
      <ul ref={list} class="rows">
        {senders.map((sender) => (
          <li key={keyOf(sender)}>
            <Name title={sender.name || sender.subject} isGroup={sender.isGroup} />
            <span class="muted">{sender.accountId}</span>
            <ActionButton
              action={forgetting(whoIs(sender))}
              isOff={!current.has(keyOf(sender))}
              label={`${verb} ${whoIs(sender).title}`}
            >
              {verb}
            </ActionButton>
          </li>
        ))}
      </ul>
      {value && senders.length === 0 && <p class="muted">Nobody.</p>}
      {value?.next && (
        <button type="button" class="more" onClick={() => setPages(pages + 1)}>
          Show more
        </button>
      )}
    </section>
  );
}

export function People(): JSX.Element {
  return (
    <div class="page">
      <header>
        <h2>People</h2>
      </header>
      <p class="muted">What was decided here. Whoever the config lets in is not listed.</p>
      <div class="cards">
        <Decided decision="blocked" title="Blocked" verb="Unblock" />
        <Decided decision="allowed" title="Allowed" verb="Remove" />
      </div>
    </div>
  );
}
