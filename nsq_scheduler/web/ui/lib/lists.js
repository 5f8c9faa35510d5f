// What lists share: filters, a choice of state and paging, all kept in the address.

import { h } from "./dom.js";
import { link } from "./format.js";
import { refresh } from "./fresh.js";

export const PAGE_SIZE = 50;
const TYPING_PAUSE_MS = 200;

/** Changes the page's query and its address, without opening the page anew. */
export function amend(page, query, changes) {
  Object.assign(query, changes);
  history.replaceState(history.state, "", link(page, query));
}

/** `labels` names the parts of the query that can be typed. The first is where "/" goes. */
export function filters(page, query, labels) {
  let typing;
  const inputs = Object.entries(labels).map(([name, label]) => {
    const oninput = ({ target }) => {
      amend(page, query, { [name]: target.value.trim(), cursor: "" });
      clearTimeout(typing);
      typing = setTimeout(refresh, TYPING_PAUSE_MS);
    };
    return h("input", { type: "search", value: query[name], placeholder: label, "aria-label": label, maxlength: 200, autocomplete: "off", oninput });
  });
  return h("form.filters", { role: "search", onsubmit: (event) => event.preventDefault() }, inputs);
}

export const stateTabs = (page, states, query) =>
  h(
    "div.tabs",
    { role: "group", "aria-label": "State" },
    ["", ...states].map((state) =>
      h("a", { href: link(page, { ...query, state, cursor: "" }), "aria-current": state === query.state && "true" }, state || "all"),
    ),
  );

export const pager = (page, query, cursor) =>
  (query.cursor || cursor) &&
  h(
    "div.buttons.pager",
    query.cursor && h("a.button", { href: link(page, { ...query, cursor: "" }) }, "First page"),
    cursor && h("a.button", { href: link(page, { ...query, cursor }), rel: "next" }, "Next page"),
  );
