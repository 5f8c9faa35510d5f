// Keeps the page on screen fresh. One banner says when it is not, and what is wrong with the cluster.

import { h } from "./dom.js";
import { problems, watchHealth } from "./health.js";
import { stamp } from "./time.js";

const REFRESH_EVERY_MS = 2000;
/** Data this old counts as stale even though no request has failed yet. */
const STALE_AFTER_MS = 6000;

const banner = document.getElementById("trouble");
let current;

/** Calls `load` now and then regularly, until it is called with another or `load` returns false. */
export function keepFresh(load) {
  clearTimeout(current?.timer);
  current = { load, openedAt: Date.now(), loading: Promise.resolve() };
  judge();
  refresh();
}

/** Loads go one at a time, so that a slow answer never replaces a newer one. Never fails. */
export function refresh() {
  const page = current;
  page.queued ??= page.loading.then(() => {
    page.queued = null;
    return page === current && loadOnce(page);
  });
  return (page.loading = page.queued);
}

async function loadOnce(page) {
  clearTimeout(page.timer);
  try {
    page.isStatic = (await page.load()) === false;
    Object.assign(page, { loadedAt: Date.now(), error: null });
  } catch (error) {
    page.error = error;
    if (error.status === undefined) reportError(error);
  }
  if (page !== current) return;
  judge();
  if (!page.isStatic && page.error?.status !== 401) page.timer = setTimeout(() => document.hidden || refresh(), REFRESH_EVERY_MS);
}

function judge() {
  const { error, loadedAt, openedAt, isStatic } = current;
  const late = !isStatic && Date.now() - (loadedAt ?? openedAt) > STALE_AFTER_MS;
  const cause = error?.message ?? (late && !document.querySelector("dialog [type=password]") ? "The scheduler is not answering." : "");
  document.body.classList.toggle("stale", Boolean(error) || late);
  // With a 503 the daemon still tells how it is, though it cannot reach its database.
  document.body.classList.toggle("unanswered", error ? error.status !== 503 : late);
  const found = problems();
  document.body.classList.toggle("troubled", found.length > 0);
  const key = JSON.stringify([cause, found]);
  if (banner.dataset.shown === key) return; // Or a screen reader would repeat it.
  banner.dataset.shown = key;
  banner.hidden = !cause && !found.length;
  banner.querySelector("button").hidden = !cause;
  // A node that tells what is wrong with it does answer, and that explains a 503 or a wait.
  const isExplained = found.some(({ nodes }) => !nodes) && (!error || error.status === 503);
  const lines = [
    cause && !isExplained && h("b", cause),
    ...found.map(({ part, cause, nodes }) => [h("b", part, nodes && ` on ${nodes.join(", ")}`, ": "), cause]),
    cause && loadedAt && ["What you see is from ", stamp(new Date(loadedAt).toISOString()), "."],
  ];
  banner.firstChild.replaceChildren(...lines.filter(Boolean).map((line) => h("span", line)));
}

watchHealth(() => current && judge());
setInterval(() => current && !document.hidden && judge(), 1000);
banner.querySelector("button").addEventListener("click", refresh);
document.addEventListener("visibilitychange", () => {
  if (document.hidden || current.isStatic) return;
  judge();
  refresh();
});
