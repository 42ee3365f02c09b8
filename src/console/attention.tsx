import type { JSX } from "preact";
import { useRef, useState } from "preact/hooks";
import type { AttentionItem } from "./attention-items.js";
import { Name } from "./avatar.js";
import { ActionButton } from "./feedback.js";
import { Journey } from "./journey.js";
import { chatLink } from "./route.js";

/** No row ever moves by itself: a new one goes to the end, and one that is settled stays until it is cleared. */
export function Attention({ items }: { items: AttentionItem[] | undefined }): JSX.Element {
  const rows = useRef(new Map<string, AttentionItem>()).current;
  const list = useRef<HTMLUListElement>(null);
  const [outcomes, setOutcomes] = useState<Record<string, string>>({});
  const [journey, setJourney] = useState("");
  // More words would make a row taller, and push down those below it.
  const isPointedAt = list.current?.matches(":hover");
  for (const item of items ?? []) if (!isPointedAt || !rows.has(item.key)) rows.set(item.key, item);
  const open = new Set(items?.map(({ key }) => key));
  const settled = [...rows.keys()].filter((key) => !open.has(key));
  function clear(): void {
    for (const key of settled) rows.delete(key);
    setOutcomes({});
  }
  return (
    <div class="page">
      <header>
        <h2>Needs attention</h2>
        <button type="button" aria-disabled={settled.length === 0} onClick={clear}>
          Clear settled
        </button>
      </header>
      {items && rows.size === 0 && <p class="empty">Nothing needs you.</p>}
      <ul ref={list} class="attention-items">
        {[...rows.values()].map(
          ({ key, kind, title, isGroup, accountId, chat, messageId, cause, remedy, texts, actions }) => (
            <li key={key} class={open.has(key) ? "card" : "card settled"}>
              <h3>
                <Name title={title} isGroup={isGroup} />
                <span class={open.has(key) ? "tag needs" : "tag"}>
                  {open.has(key) ? kind : (outcomes[key] ?? "Settled")}
                </span>
              </h3>
              <p>
                {cause} <span class="muted">{remedy}</span>
              </p>
              {texts.filter(Boolean).map((text, index) => (
                <blockquote key={index} dir="auto">
                  {text}
                </blockquote>
              ))}
              <div class="actions">
                {actions.map(({ label, action, outcome }, index) => (
                  <ActionButton
                    key={label}
                    kind={index === 0 ? "filled" : ""}
                    label={`${label} ${messageId ? `message ${messageId}` : title}`}
                    action={action}
                    isOff={!open.has(key)}
                    onDone={() => setOutcomes((last) => ({ ...last, [key]: outcome }))}
                  >
                    {label}
                  </ActionButton>
                ))}
                {chat && <a href={chatLink(accountId, chat)}>Open chat</a>}
                {messageId && (
                  <button type="button" class="quiet" onClick={() => setJourney(messageId)}>
                    Journey
                  </button>
                )}
                <span class="muted account">{accountId}</span>
              </div>
            </li>
          ),
        )}
      </ul>
      {journey && <Journey id={journey} onClose={() => setJourney("")} />}
    </div>
  );
}
