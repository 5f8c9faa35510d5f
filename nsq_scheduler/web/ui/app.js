// Shows the page that the address names, and keeps it fresh.
//
// A page is a function of the query. It returns {title, section, content, refresh}.

import { token } from "./api.js";
import { empty, h } from "./dom.js";
import { editPage, newPage } from "./editor.js";
import { overviewPage } from "./overview.js";
import { runsPage } from "./runs.js";
import { timerPage } from "./timer.js";
import { timersPage } from "./timers.js";

const REFRESH_EVERY = 2000;
const PAGES = new Map([
  ["", overviewPage], ["timers", timersPage], ["timer", timerPage],
  ["runs", runsPage], ["new", newPage], ["edit", editPage],
]);

const main = document.querySelector("main");
const trouble = document.getElementById("trouble");
const signOut = document.getElementById("sign-out");
let visits = 0;

async function navigate() {
  const visit = ++visits;
  const [, name, search] = location.hash.match(/^#?\/?([^?]*)\??(.*)/);
  let page;
  while (visit === visits) {
    try {
      if (!page) {
        const opened = await (PAGES.get(name) ?? missingPage)(Object.fromEntries(new URLSearchParams(search)));
        if (visit === visits) show((page = opened));
      }
      if (!document.hidden) await page?.refresh?.();
      if (visit === visits) trouble.hidden = true;
    } catch (error) {
      if (visit !== visits) return;
      if (error.status === 401) return show(loginPage());
      if (error.status === 400 || error.status === 404) return show(missingPage({}, error));
      if (!page) main.replaceChildren();
      trouble.textContent = error.message;
      trouble.hidden = false;
      if (error.status === undefined) throw error;
    }
    await new Promise((resolve) => setTimeout(resolve, REFRESH_EVERY));
  }
}

function show({ title, section, content }) {
  document.title = `${title} · nsq-scheduler`;
  for (const item of document.querySelectorAll("nav a")) {
    item.ariaCurrent = item.dataset.section === section ? "page" : null;
  }
  trouble.hidden = true;
  signOut.hidden = !token.get();
  main.replaceChildren(...content);
  (main.querySelector("[autofocus]") ?? main).focus({ preventScroll: true });
  scrollTo(0, 0);
}

function missingPage(_query, error) {
  const cause = error ? [error.status === 400 && `${error.field} `, error.message] : "There is no such page";
  return { title: "Not found", content: [h("h1", "Not found"), empty(cause, ". ", h("a", { href: "#/timers" }, "See all timers"))] };
}

function loginPage() {
  const refused = Boolean(token.get());
  token.clear();
  const input = h("input", { id: "token", type: "password", required: true, autofocus: true, autocomplete: "current-password" });
  const onsubmit = (event) => {
    event.preventDefault();
    token.set(input.value.trim());
    navigate();
  };
  const form = h(
    "form.card.login",
    { onsubmit },
    h("h1", "Sign in"),
    h("div.field", h("label", { for: "token" }, "API token"), input, refused && h("p.error", { role: "alert" }, "That token is wrong.")),
    h("p.note", "The daemon's API_TOKEN. It is kept until this tab is closed."),
    h("button.primary", "Sign in"),
  );
  return { title: "Sign in", content: [form] };
}

function setTheme(theme) {
  if (theme) document.documentElement.dataset.theme = theme;
}

document.getElementById("theme").addEventListener("click", () => {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  localStorage.theme = (localStorage.theme ?? system) === "dark" ? "light" : "dark";
  setTheme(localStorage.theme);
});

signOut.addEventListener("click", () => {
  token.clear();
  navigate();
});

addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.closest("form, dialog")) return;
  if (event.key === "n") location.hash = "#/new";
  else if (event.key !== "/") return;
  else if (main.querySelector("[type=search]")) main.querySelector("[type=search]").focus();
  else location.hash = "#/timers";
  event.preventDefault();
});

addEventListener("hashchange", navigate);
setTheme(localStorage.theme);
navigate();
