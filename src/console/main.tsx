import { type JSX, render } from "preact";
import { useEffect, useState } from "preact/hooks";
import { couldBeToken, session } from "./api.js";
import { App } from "./app.js";

const WRONG = "Wrong token.";

function SignIn({ error, onToken }: { error: string; onToken(token: string): void }): JSX.Element {
  const [place, setPlace] = useState("");
  useEffect(() => {
    document.title = "talon-imessage";
    document.getElementById("token")?.focus();
    fetch("console/where-token-is").then(
      async (response) => setPlace(await response.text()),
      () => {},
    );
  }, []);
  function submit(event: SubmitEvent): void {
    event.preventDefault();
    const form = event.currentTarget as HTMLFormElement;
    onToken(String(new FormData(form).get("token")).trim());
    form.reset();
  }
  return (
    <main class="sign-in">
      <form class="card" onSubmit={submit}>
        <h1>talon-imessage</h1>
        <label for="token">Admin token</label>
        <input id="token" name="token" type="password" autocomplete="current-password" required />
        <p class="muted">{place && `This host's is ${place}.`}</p>
        <p class="bad" role="alert">
          {error}
        </p>
        <button type="submit" class="filled">
          Sign in
        </button>
      </form>
    </main>
  );
}

function Root(): JSX.Element {
  const [error, setError] = useState<string | undefined>(session.token() ? undefined : "");
  session.onRefused = () => {
    session.end();
    setError(WRONG);
  };
  function signIn(token: string): void {
    if (couldBeToken(token)) session.begin(token);
    setError(couldBeToken(token) ? undefined : WRONG);
  }
  // A new page, so that nothing of the old one stays in memory or in the address bar.
  function signOut(): void {
    session.end();
    history.replaceState(null, "", location.pathname);
    location.reload();
  }
  return error === undefined ? <App onSignOut={signOut} /> : <SignIn error={error} onToken={signIn} />;
}

// A link can carry the token in its fragment, which is never sent to a server.
const linked = new URLSearchParams(location.hash.slice(1)).get("token");
if (linked) history.replaceState(null, "", location.pathname);
if (linked && couldBeToken(linked)) session.begin(linked);

// The second click of a double click lands on whatever the first has put there.
addEventListener("click", (event) => event.detail > 1 && event.stopPropagation(), { capture: true });

render(<Root />, document.body);
