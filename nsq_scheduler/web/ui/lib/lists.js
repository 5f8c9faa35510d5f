// What lists share: filters, a choice of state and paging, all kept in the address.

import { h } from "./dom.js";
import { counted, link, number } from "./format.js";
import { refresh } from "./fresh.js";

export const PAGE_SIZE = 50;
const TYPING_PAUSE_MS = 200;

/** Changes the page's query and its address, without opening the page anew. */
export function amend(page, query, changes) {
  Object.assign(query, changes);
  history.replaceState(history.state, "", link(page, query));
}

/** `labels` names the parts of the query that can be typed. The first is where "/" goes. `onChange` is called at once. */
export function filters(page, query, labels, onChange) {
  let typing;
  const inputs = Object.entries(labels).map(([name, label]) => {
    const oninput = ({ target }) => {
      amend(page, query, { [name]: target.value.trim(), cursor: "" });
      onChange();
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

/** What was loaded for another filter than the one on screen is greyed, and takes no click. */
export function keepCurrent(elements, asked, query) {
  for (const element of elements) element.inert = JSON.stringify(asked) !== JSON.stringify(query);
}

// The API's cursors lead only forwards, so a page's `cursor` holds those of all the pages up to it.
const trailOf = (query) => query.cursor.split(".").filter(Boolean);

/** The query as the API takes it. */
export const forPage = (query) => ({ ...query, cursor: trailOf(query).at(-1) });

export const nextCursor = (query, cursor) => [...trailOf(query), cursor].join(".");

export const previousCursor = (query) => trailOf(query).slice(0, -1).join(".");

/** For a page that was asked for with `count`. */
export const countWords = ({ count, complete }, noun) => (count > 0 ? `${complete ? "" : "At least "}${counted(count, noun)}` : "");

export function pager(page, query, cursor) {
  const place = trailOf(query).length + 1;
  const to = (cursor, words) => h("a.button", { href: link(page, { ...query, cursor }), "data-key": words }, words);
  return h(
    "div.buttons.pager",
    (place > 1 || cursor) && h("span.note", `Page ${number(place)}`),
    place > 2 && to("", "First page"),
    place > 1 && to(previousCursor(query), "Previous page"),
    cursor && to(nextCursor(query, cursor), "Next page"),
  );
}
