// The list of timers, and commands for all with a tag.

import { get } from "../lib/api.js";
import { actionButton, badge, empty, h, slot, table } from "../lib/dom.js";
import { link, number, tagLinks, target, timerLink } from "../lib/format.js";
import { filters, PAGE_SIZE, pager, stateTabs } from "../lib/lists.js";
import { when, zoneOf } from "../lib/time.js";
import { orderByTag } from "./commands.js";

const STATES = ["scheduled", "paused", "done", "failed", "cancelled"];

export function timersPage({ state = "", tag = "", prefix = "", cursor = "" }) {
  const query = { state, tag, prefix, cursor };
  const [tabs, byTag, results] = [slot(), slot("div.buttons"), slot()];

  function drawControls() {
    tabs.show(query, () => stateTabs("timers", STATES, query));
    byTag.show(query.tag, drawByTag);
  }

  async function load() {
    const asked = { ...query };
    drawControls();
    const page = await get("api/timers", { ...asked, limit: PAGE_SIZE });
    results.show([asked, page], () => draw(asked, page));
  }

  drawControls();
  const search = filters("timers", query, { prefix: "Id begins with…", tag: "Tag" });
  const content = [h("div.heading", h("h1", "Timers"), byTag), h("div.toolbar", search, tabs), results];
  return { title: "Timers", section: "timers", content, load };
}

const drawByTag = (tag) =>
  tag && [
    actionButton("button", "Pause by tag", () => orderByTag("pause", tag)),
    actionButton("button", "Resume by tag", () => orderByTag("resume", tag)),
    actionButton("button.danger", "Cancel by tag", () => orderByTag("cancel", tag)),
  ];

function draw(query, { timers, cursor }) {
  const rows = timers.map(({ action, ...timer }) => [
    [timerLink(timer.id), h("div", tagLinks(timer.tags))],
    [badge(timer.state), timer.error && timer.state !== "failed" && h("p.error", { title: timer.error }, "Last run failed")],
    timer.description,
    action && target(action.type, action.topic ?? action.url ?? action.name),
    timer.state === "scheduled" && (when(timer.next_at, zoneOf(timer)) ?? h("span.note", "Its run is open")),
    number(timer.runs),
  ]);
  let nothing = empty("There are no timers yet. ", h("a.writes", { href: link("new") }, "Create one"));
  if (Object.values(query).some(Boolean)) nothing = empty("No timer matches.");
  const heads = ["Id", "State", "Schedule", "Action", "Next", "Fires"];
  return [h("div.card", rows.length ? table(heads, rows, "table.timers") : nothing), pager("timers", query, cursor)];
}
