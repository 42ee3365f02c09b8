import { useEffect, useState } from "preact/hooks";

/** It lives in the URL's fragment, which no server or proxy sees. */
export interface Route {
  page: string;
  accountId?: string;
  chat?: string;
}

export function chatLink(accountId: string, chat: string): string {
  return `#${new URLSearchParams({ account: accountId, chat })}`;
}

function current(): Route {
  const found = new URLSearchParams(location.hash.slice(1));
  return {
    page: found.get("page") ?? "inbox",
    accountId: found.get("account") ?? undefined,
    chat: found.get("chat") ?? undefined,
  };
}

export function useRoute(): Route {
  const [route, setRoute] = useState(current);
  useEffect(() => {
    const follow = (): void => setRoute(current());
    addEventListener("hashchange", follow);
    return () => removeEventListener("hashchange", follow);
  }, []);
  return route;
}
