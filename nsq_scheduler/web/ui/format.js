// Numbers, times and links, as every page writes them.

import { h } from "./dom.js";

const UNITS = [["d", 86_400_000], ["h", 3_600_000], ["m", 60_000], ["s", 1000], ["ms", 1]];

export const number = (value) => value.toLocaleString("en");

/** Exact, and in the form that the API reads: 90000 is "1m30s". */
export function duration(ms, most = UNITS.length, gap = "") {
  const parts = [];
  for (const [unit, size] of UNITS) {
    if (ms >= size || parts.length) parts.push(ms >= size ? Math.floor(ms / size) + unit : "");
    ms %= size;
  }
  return parts.slice(0, most).filter(Boolean).join(gap) || "0ms";
}

export const roughly = (ms) => (ms < 1000 ? `${Math.round(ms)} ms` : ms < 60_000 ? `${+(ms / 1000).toFixed(1)} s` : duration(ms, 2, " "));

function fromNow(iso) {
  const seconds = Math.round((Date.parse(iso) - Date.now()) / 1000);
  const span = duration(Math.abs(seconds) * 1000, 2, " ");
  return seconds > 0 ? `in ${span}` : seconds < 0 ? `${span} ago` : "now";
}

/** In the browser's zone unless one is given. */
export const dateTime = (iso, timeZone) =>
  new Date(iso).toLocaleString("en-GB", {
    weekday: "short", day: "numeric", month: "short", year: "numeric",
    hour: "2-digit", minute: "2-digit", second: "2-digit", timeZone,
  });

/** A time that keeps counting. */
export const when = (iso) => iso && h("time", { datetime: iso, title: `${dateTime(iso)}\n${iso}` }, fromNow(iso));

setInterval(() => {
  for (const time of document.querySelectorAll("time")) time.textContent = fromNow(time.dateTime);
}, 1000);

export function timeList(times, zone = "UTC") {
  if (!isKnownZone(zone)) zone = "UTC";
  return [
    h("ol.times", times.map((time) => h("li", h("span", dateTime(time, zone)), when(time)))),
    h("p.note", `Times in ${zone}`),
  ];
}

function isKnownZone(timeZone) {
  try {
    return Boolean(new Intl.DateTimeFormat("en", { timeZone }));
  } catch {
    return false;
  }
}

/** The address of a page. Its query holds all that is needed to show it again. */
export function link(page, query = {}) {
  const search = new URLSearchParams(Object.entries(query).filter(([, value]) => value));
  return `#/${page}${search.size ? `?${search}` : ""}`;
}

export const timerLink = (id) => h("a.id", { href: link("timer", { id }) }, id);

export const tagLinks = (tags) => tags.map((tag) => h("a.tag", { href: link("timers", { tag }) }, tag));

export const actionSummary = (action) =>
  action && h("span.action", h("span.kind", action.type), " ", action.topic ?? action.url ?? action.name);
