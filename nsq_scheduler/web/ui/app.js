// Shows the page that the address names.
//
// A page is a function of the query. It returns {title, section, content}, with `load` if it has
// data to keep fresh, and `isUnsaved` if it has typing to lose.

import { editPage, newPage } from "./editor/editor.js";
import { get } from "./lib/api.js";
import { closeDialogs } from "./lib/dialog.js";
import { empty, h } from "./lib/dom.js";
import { keepFresh, refresh } from "./lib/fresh.js";
import { admit, session, signOut } from "./lib/session.js";
import { chooseZone, zoneChoice } from "./lib/time.js";
import { failuresPage } from "./pages/failures.js";
import { overviewPage } from "./pages/overview.js";
import { runsPage } from "./pages/runs.js";
import { timerPage } from "./pages/timer.js";
import { timersPage } from "./pages/timers.js";
import { watchesPage, watchPage } from "./pages/watches.js";

const PAGES = new Map([
  ["", overviewPage], ["timers", timersPage], ["timer", timerPage], ["new", newPage], ["edit", editPage],
  ["failures", failuresPage], ["runs", runsPage], ["watches", watchesPage], ["watch", watchPage],
]);

const main = document.querySelector("main");
let shown;
/** Where the page on screen stands in the tab's history. */
let place = 0;

function open() {
  const [, name, search] = location.hash.match(/^#?\/?([^?]*)\??(.*)/);
  const wasOnTabs = document.activeElement.matches(".tabs a");
  const waiting = { title: "Loading", section: shown?.section, content: [h("p.empty.waiting", "Loading…")] };
  let page = waiting;
  const become = (next) => shown === page && show((page = next), wasOnTabs);
  closeDialogs();
  show(waiting);
  keepFresh(async () => {
    try {
      if (!session.holder) admit((await get("info")).token);
      if (page === waiting) become(await (PAGES.get(name) ?? missingPage)(Object.fromEntries(new URLSearchParams(search))));
      await page.load?.();
    } catch (error) {
      if (error.status !== 400 && error.status !== 404) throw error;
      become(missingPage({}, error));
    }
    return Boolean(page.load);
  });
}

function show(page, onTabs) {
  shown = page;
  document.title = `${page.title} · nsq-scheduler`;
  for (const item of document.querySelectorAll("nav a")) {
    item.ariaCurrent = item.dataset.section === page.section ? "page" : null;
  }
  main.replaceChildren(...page.content);
  (main.querySelector(onTabs ? ".tabs [aria-current]" : "[autofocus]") ?? main).focus({ preventScroll: true });
  scrollTo(0, 0);
}

function missingPage(_query, error) {
  const cause = error ? [error.status === 400 && `${error.field} `, error.message] : "There is no such page";
  return { title: "Not found", content: [h("h1", "Not found"), empty(cause, ". ", h("a", { href: "#/timers" }, "See all timers"))] };
}

const mayLeave = () => !shown?.isUnsaved?.() || confirm("Leave this form? What you typed has not been saved.");

/** A change of address cannot be refused, only undone, and for that each entry is numbered. */
function onAddress() {
  const reached = history.state?.place ?? place + 1;
  if (reached === place) return;
  history.replaceState({ place: reached }, "");
  if (!mayLeave()) return history.go(place - reached);
  place = reached;
  open();
}

function setTheme(theme) {
  if (theme) document.documentElement.dataset.theme = theme;
}

document.getElementById("theme").addEventListener("click", () => {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  localStorage.theme = (localStorage.theme ?? system) === "dark" ? "light" : "dark";
  setTheme(localStorage.theme);
});

const zone = document.getElementById("zone");
zone.value = zoneChoice();
zone.addEventListener("change", () => {
  chooseZone(zone.value);
  refresh();
});

document.getElementById("sign-out").addEventListener("click", () => {
  if (!mayLeave()) return;
  signOut();
  open();
});

// The second click of a double click, or a held key, would press whatever the first put there.
function ignore(event) {
  event.preventDefault();
  event.stopPropagation();
}
addEventListener("click", (event) => event.detail > 1 && event.target.closest("button") && ignore(event), true);
addEventListener("keydown", (event) => event.repeat && event.key === "Enter" && !event.target.matches("textarea") && ignore(event), true);

addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.closest("form, select, dialog")) return;
  if (event.key === "n" && document.body.matches(".may-write")) location.hash = "#/new";
  else if (event.key !== "/") return;
  else if (main.querySelector("[type=search]")) main.querySelector("[type=search]").focus();
  else location.hash = "#/timers";
  event.preventDefault();
});

addEventListener("beforeunload", (event) => shown.isUnsaved?.() && event.preventDefault());
addEventListener("hashchange", onAddress);
setTheme(localStorage.theme);
onAddress();
