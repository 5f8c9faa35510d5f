// Keeps the page on screen fresh, and makes it look stale when it is not.

import { h } from "./dom.js";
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

/** Loads go in turn, so that a slow answer never replaces a newer one. Never fails. */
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
    page.settled = (await page.load()) === false;
    Object.assign(page, { loadedAt: Date.now(), error: null });
  } catch (error) {
    page.error = error;
    if (error.status === undefined) reportError(error);
  }
  if (page !== current) return;
  judge();
  if (!page.settled && page.error?.status !== 401) page.timer = setTimeout(() => document.hidden || refresh(), REFRESH_EVERY_MS);
}

function judge() {
  const { error, loadedAt, openedAt, settled } = current;
  const late = !settled && Date.now() - (loadedAt ?? openedAt) > STALE_AFTER_MS;
  const cause = error?.message ?? (late && !document.querySelector("dialog [type=password]") ? "The scheduler is not answering." : "");
  document.body.classList.toggle("stale", Boolean(error) || late);
  // With a 503 the daemon still tells how it is, though it cannot reach its database.
  document.body.classList.toggle("unanswered", error ? error.status !== 503 : late);
  banner.hidden = !cause;
  if (banner.dataset.cause === cause) return; // Or a screen reader would repeat it.
  banner.dataset.cause = cause;
  const age = loadedAt ? [h("br"), "What you see is from ", stamp(new Date(loadedAt).toISOString()), "."] : [];
  banner.firstChild.replaceChildren(h("b", cause), ...age);
}

setInterval(() => current && !document.hidden && judge(), 1000);
banner.querySelector("button").addEventListener("click", refresh);
document.addEventListener("visibilitychange", () => {
  if (document.hidden || current.settled) return;
  judge();
  refresh();
});
