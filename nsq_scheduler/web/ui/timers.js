// The list of timers. The search, the filters and the page are all in the address.

import { get } from "./api.js";
import { badge, empty, h, slot, table } from "./dom.js";
import { actionSummary, link, number, tagLinks, timerLink, when } from "./format.js";
import { PAGE_SIZE, pager, stateTabs } from "./lists.js";

const STATES = ["scheduled", "paused", "done", "failed", "cancelled"];
const TYPING_PAUSE = 200;

export function timersPage({ state = "", tag = "", prefix = "", cursor = "" }) {
  let query = { state, tag, prefix, cursor };
  const [tabs, results] = [slot(), slot()];
  let typing;

  async function refresh() {
    const asked = query;
    tabs.show(asked, () => stateTabs("timers", STATES, asked));
    const page = await get("api/timers", { ...asked, limit: PAGE_SIZE });
    if (asked === query) results.show([asked, page], () => draw(asked, page));
  }

  function filter(name, label, type) {
    const oninput = ({ target }) => {
      query = { ...query, [name]: target.value, cursor: "" };
      history.replaceState(null, "", link("timers", query));
      clearTimeout(typing);
      // If this fails, so does the next regular refresh, which reports it.
      typing = setTimeout(() => refresh().catch(() => {}), TYPING_PAUSE);
    };
    return h("input", { type, name, value: query[name], placeholder: label, "aria-label": label, maxlength: 200, autocomplete: "off", oninput });
  }

  const search = h(
    "form.filters",
    { role: "search", onsubmit: (event) => event.preventDefault() },
    filter("prefix", "Id begins with…", "search"),
    filter("tag", "Tag", "text"),
  );
  const content = [h("div.heading", h("h1", "Timers")), h("div.toolbar", search, tabs), results];
  return { title: "Timers", section: "timers", content, refresh };
}

function draw(query, { timers, cursor }) {
  const rows = timers.map((timer) => [
    [timerLink(timer.id), h("div", tagLinks(timer.tags))],
    badge(timer.state),
    timer.description,
    actionSummary(timer.action),
    timer.state === "scheduled" && when(timer.next_at),
    number(timer.runs),
  ]);
  let nothing = empty("There are no timers yet. ", h("a", { href: link("new") }, "Create one"));
  if (cursor) nothing = empty("None so far. The next page searches further.");
  else if (Object.values(query).some(Boolean)) nothing = empty("No timer matches.");
  const heads = ["Id", "State", "Schedule", "Action", "Next", "Fires"];
  return [h("div.card", rows.length ? table(heads, rows) : nothing), pager("timers", query, cursor)];
}
