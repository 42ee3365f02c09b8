/** Keeps what is on the page in step with the host. */
import type { RefObject } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";

const EVERY_MS = 2000;
const changes = new EventTarget();

/** After an action, so that its result shows at once. */
export function refreshAll(): void {
  changes.dispatchEvent(new Event("change"));
}

export interface Live<Value> {
  value?: Value;
  /** Set while the latest try has failed. The value is then from `at`. */
  error?: unknown;
  at?: number;
}

/** Asks again and again, one call at a time. A change of `key` starts afresh. */
export function useLive<Value>(
  load: (last?: Value) => Promise<Value>,
  key = "",
  { inBackground = false } = {},
): Live<Value> & { update(change: (last: Value) => Value): void } {
  const [, draw] = useState({});
  const state = useRef<Live<Value> & { key: string }>({ key });
  if (state.current.key !== key) state.current = { key };
  const live = state.current;
  useEffect(() => {
    let timer = 0;
    let isAsking = false;
    let askAgain = false;
    let isOver = false;
    async function ask(): Promise<void> {
      askAgain = isAsking;
      if (isAsking || isOver) return;
      clearTimeout(timer);
      isAsking = true;
      const last = live.value;
      try {
        const value = document.hidden && last && !inBackground ? last : await load(last);
        // A page that was added meanwhile must not be dropped.
        if (live.value === last) Object.assign(live, { value, error: undefined, at: Date.now() });
      } catch (error) {
        live.error = error;
      }
      isAsking = false;
      draw({});
      timer = setTimeout(ask, askAgain ? 0 : EVERY_MS);
    }
    void ask();
    changes.addEventListener("change", ask);
    return () => {
      isOver = true;
      changes.removeEventListener("change", ask);
    };
  }, [key]);
  return {
    ...live,
    update(change) {
      if (live.value) live.value = change(live.value);
      draw({});
    },
  };
}

/** While a pointer or the keyboard is in the list, its rows keep their places, and new ones go to the end. */
export function useSteady<Row>(rows: Row[], keyOf: (row: Row) => string, list: RefObject<HTMLElement | null>): Row[] {
  const shown = useRef(rows);
  const isInUse = list.current?.matches(":hover, :has(:focus-visible)");
  shown.current = isInUse ? [...new Map([...shown.current, ...rows].map((row) => [keyOf(row), row])).values()] : rows;
  return shown.current;
}
