// The list of timers, and commands for all with a tag.

import { get } from "../lib/api.js";
import { actionButton, badge, empty, h, slot, table } from "../lib/dom.js";
import { link, number, tagLinks, target, timerLink } from "../lib/format.js";
import { countWords, filters, forPage, keepCurrent, PAGE_SIZE, pager, stateTabs } from "../lib/lists.js";
import { stamp, when, zoneOf } from "../lib/time.js";
import { eraseByTagButton } from "./erase.js";
import { commandByTag } from "./tags.js";

const STATES = ["scheduled", "paused", "done", "failed", "cancelled"];

export function timersPage({ state = "", tag = "", prefix = "", due_since = "", due_until = "", cursor = "" }) {
  const query = { state, tag, prefix, due_since, due_until, cursor };
  const [tabs, byTag, span, results] = [slot(), slot("div.buttons"), slot(), slot()];
  const count = h("span.lead");
  let shown;

  function drawControls() {
    if (due_since || due_until) span.show(query, drawSpan);
    else tabs.show(query, () => stateTabs("timers", STATES, query));
    byTag.show(query.tag, drawByTag);
    keepCurrent([count, results], shown, query);
  }

  async function load() {
    const asked = { ...query };
    const page = await get("api/timers", { ...forPage(asked), limit: PAGE_SIZE, count: true });
    results.show([asked, page], () => draw(asked, page));
    count.textContent = countWords(page, "timer");
    shown = asked;
    drawControls();
  }

  drawControls();
  const search = filters("timers", query, { prefix: "Id begins with…", tag: "Tag" }, drawControls);
  const content = [h("div.heading", h("div.named", h("div.title", h("h1", "Timers"), count), span), byTag), h("div.toolbar", search, tabs), results];
  return { title: "Timers", section: "timers", content, load };
}

const drawSpan = ({ due_since, due_until, tag, prefix }) =>
  h("p.lead", "Only those that fire", due_since && [" from ", stamp(due_since)], due_until && [" until ", stamp(due_until)], " ", h("a", { href: link("timers", { tag, prefix }) }, "Show all"));

const drawByTag = (tag) =>
  tag && [
    actionButton("button", "Pause by tag", () => commandByTag("pause", tag)),
    actionButton("button", "Resume by tag", () => commandByTag("resume", tag)),
    actionButton("button.danger", "Cancel by tag", () => commandByTag("cancel", tag)),
    eraseByTagButton(tag),
  ];

function draw(query, page) {
  const rows = page.timers.map(({ action, ...timer }) => [
    [timerLink(timer.id), h("div", tagLinks(timer.tags))],
    [badge(timer.state), timer.dropped && h("p.error", "Skipped, never fired"), timer.error && timer.state !== "failed" && h("p.error", { title: timer.error }, "Last run failed")],
    timer.description,
    action && target(action.type, action.topic ?? action.url ?? action.name),
    timer.state === "scheduled" && (when(timer.next_at, zoneOf(timer)) ?? h("span.note", "Its run is open")),
    number(timer.runs),
  ]);
  let nothing = empty("There are no timers yet. ", h("a.writes", { href: link("new") }, "Create one"));
  if (Object.values(query).some(Boolean)) nothing = empty(page.cursor ? "None so far. The next page searches further." : "No timer matches.");
  const heads = ["Id", "State", "Schedule", "Action", "Next", "Fires"];
  return [h("div.card", rows.length ? table(heads, rows, "table.timers") : nothing), pager("timers", query, page.cursor)];
}
