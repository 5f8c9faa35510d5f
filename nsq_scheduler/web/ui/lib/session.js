// Who is at the keyboard: their token, what it may do, and the name that they go by.

import { dialog } from "./dialog.js";
import { h, labelled } from "./dom.js";

const TOKEN_KEY = `token:${location.pathname}`;

export const session = {
  get token() {
    return sessionStorage.getItem(TOKEN_KEY);
  },
  /** The token's {name, access}, once the scheduler has told. */
  holder: null,
};

/** The style sheet hides all that has the class "writes" from those who may only read. */
export function admit(holder) {
  session.holder = holder;
  document.body.classList.toggle("may-write", Boolean(holder) && holder.access !== "read");
  document.getElementById("sign-out").hidden = !session.token;
}

export function signOut() {
  sessionStorage.removeItem(TOKEN_KEY);
  admit(null);
}

let asking;

/** Asks above the page, which keeps what is typed in it. `introduce(token)` gives the holder, or throws. */
export function askForToken(introduce) {
  const input = h("input", { type: "password", required: true, autofocus: true, autocomplete: "current-password" });
  async function act() {
    const token = input.value.trim();
    const holder = await introduce(token).catch((error) => {
      throw new Error(error.status === 401 ? "That token is wrong." : error.message);
    });
    sessionStorage.setItem(TOKEN_KEY, token);
    admit(holder);
  }
  const content = [
    session.token && h("p", "Your token is no longer accepted."),
    labelled("API token", input),
    h("p.note", "It is kept until this tab is closed."),
  ];
  return (asking ??= dialog({ title: "Sign in", content, verb: "Sign in", act }).finally(() => (asking = null)));
}

/** Fields for the history's "who and why". A named token says who by itself. */
export function signature() {
  const reason = h("input", { maxlength: 200, placeholder: "Optional", autocomplete: "off" });
  const by = h("input", { maxlength: 200, placeholder: "Optional", value: localStorage.by, oninput: () => (localStorage.by = by.value) });
  const named = Boolean(session.holder?.name);
  return {
    element: h("div.fields", labelled("Reason", reason), !named && labelled("Your name", by)),
    read: () => ({ reason: reason.value.trim(), by: !named && by.value.trim() }),
  };
}
