import type { JSX } from "preact";
import { useEffect } from "preact/hooks";
import { admin, causeOf } from "./api.js";
import { Attention } from "./attention.js";
import { loadAttentionItems } from "./attention-items.js";
import { Feedback } from "./feedback.js";
import { Health } from "./health.js";
import { Inbox } from "./inbox.js";
import { useLive } from "./live.js";
import { People } from "./people.js";
import { useRoute } from "./route.js";
import { exactly } from "./words.js";

const PAGES = { inbox: "Inbox", attention: "Needs attention", people: "People", health: "Health" };
const MARKS: Record<string, string> = { warning: "⚠ ", failing: "⛔ " };

export function App({ onSignOut }: { onSignOut(): void }): JSX.Element {
  const route = useRoute();
  const status = useLive(() => admin.getStatus({}), "", { inBackground: true });
  const items = useLive(loadAttentionItems, "", { inBackground: true }).value;
  const { overall = "", summary = "Connecting…" } = status.error
    ? { overall: "failing", summary: causeOf(status.error).replace(/\.$/, "") }
    : (status.value ?? {});
  const count = items?.length ?? 0;
  const accounts = status.value?.accounts.map(({ id }) => id) ?? [];
  useEffect(() => {
    document.title = `${count > 0 ? `(${count}) ` : ""}${MARKS[overall] ?? ""}${summary} · talon-imessage`;
  }, [count, overall, summary]);

  return (
    <Feedback>
      <header class="top">
        <h1>talon-imessage</h1>
        <nav aria-label="Pages">
          {Object.entries(PAGES).map(([page, label]) => (
            <a key={page} href={`#page=${page}`} aria-current={page === route.page ? "page" : undefined}>
              {label}
              {page === "attention" && count > 0 && <span class="count">{count}</span>}
            </a>
          ))}
        </nav>
        <a href="#page=health" class={`state ${overall}`} aria-live="polite">
          {summary}
        </a>
        <button type="button" class="quiet" onClick={onSignOut}>
          Sign out
        </button>
      </header>
      {Boolean(status.error) && status.at && (
        <p class="stale" role="alert">
          What you see is old. It is from {exactly(status.at)}.
        </p>
      )}
      <main class={status.error ? "old" : ""}>
        {route.page === "attention" ? (
          <Attention items={items} />
        ) : route.page === "people" ? (
          <People />
        ) : route.page === "health" ? (
          <Health status={status.value} />
        ) : (
          <Inbox route={route} accounts={accounts} />
        )}
      </main>
    </Feedback>
  );
}
