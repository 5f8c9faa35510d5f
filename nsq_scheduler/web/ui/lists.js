// What the lists of timers and of runs share: a choice of state, and paging.

import { h } from "./dom.js";
import { link } from "./format.js";

export const PAGE_SIZE = 50;

export const stateTabs = (page, states, query) =>
  h(
    "div.tabs",
    { role: "group", "aria-label": "State" },
    ["", ...states].map((state) =>
      h("a", { href: link(page, { ...query, state, cursor: "" }), "aria-current": state === (query.state ?? "") && "true" }, state || "all"),
    ),
  );

export const pager = (page, query, cursor) =>
  (query.cursor || cursor) &&
  h(
    "div.buttons.pager",
    query.cursor && h("a.button", { href: link(page, { ...query, cursor: "" }) }, "First page"),
    cursor && h("a.button", { href: link(page, { ...query, cursor }), rel: "next" }, "Next page"),
  );
