// Numbers, durations and links, as every page writes them.

import { h } from "./dom.js";

const UNITS = [["d", 86_400_000], ["h", 3_600_000], ["m", 60_000], ["s", 1000], ["ms", 1]];

export const number = (value) => value.toLocaleString("en");

export const sum = (values) => values.reduce((total, value) => total + value, 0);

export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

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

export const between = (from, to) => roughly(Math.max(Date.parse(to) - Date.parse(from), 0));

/** The address of a page. Its query holds all that is needed to show it again. */
export function link(page, query = {}) {
  const search = new URLSearchParams(Object.entries(query).filter(([, value]) => value));
  return `#/${page}${search.size ? `?${search}` : ""}`;
}

export const timerLink = (id) => h("a.id", { href: link("timer", { id }), title: id }, id);

export const tagLinks = (tags) => tags.map((tag) => h("a.tag", { href: link("timers", { tag }) }, tag));

export const target = (type, name, path) => h("span.target", { title: `${name ?? ""}${path ?? ""}` }, h("span.kind", type), " ", name, path);
