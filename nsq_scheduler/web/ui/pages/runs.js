// The runs of all timers.

import { get } from "../lib/api.js";
import { empty, h, slot } from "../lib/dom.js";
import { link } from "../lib/format.js";
import { filters, PAGE_SIZE, pager, stateTabs } from "../lib/lists.js";
import { when } from "../lib/time.js";
import { bulkButtons } from "./failures.js";
import { entryRow, runButtons, runDetails, runOutcome, runState } from "./run.js";

const STATES = ["waiting", "retrying", "queued", "running", "succeeded", "failed", "dismissed", "skipped", "cancelled"];
const NO_RUNS = "No runs here. Published messages are in their timers' histories.";

export function runsPage({ state = "", prefix = "", tag = "", target = "", error = "", cursor = "" }) {
  const query = { state, prefix, tag, target, error, cursor };
  const [tabs, bulk, results] = [slot(), slot(), slot()];
  const drawTabs = () => tabs.show(query, () => stateTabs("runs", STATES, query));

  async function load() {
    const { cursor, ...filter } = query;
    drawTabs();
    const page = await get("api/runs", { ...filter, cursor, limit: PAGE_SIZE });
    bulk.show(page.runs.length > 0 && filter, () => page.runs.length > 0 && bulkButtons(filter, " all"));
    results.show([filter, cursor, page], () => [
      h("div.card", page.runs.length ? h("ol.entries", page.runs.map(drawRun)) : empty(page.cursor ? "None so far. The next page searches further." : NO_RUNS)),
      pager("runs", { ...filter, cursor }, page.cursor),
    ]);
  }

  drawTabs();
  const group = (target || error) && h("p.lead", "Only ", [target, error].filter(Boolean).join(" · "), " ", h("a", { href: link("runs", { state }) }, "Show all"));
  const search = filters("runs", query, { prefix: "Timer's id begins with…", tag: "Tag" });
  const content = [h("div.heading", h("div.named", h("h1", "Runs"), group), bulk), h("div.toolbar", search, tabs), results];
  return { title: "Runs", section: "runs", content, load };
}

function drawRun(run) {
  const words = h("span.words", h("span.id", run.timer_id), h("span.note", runOutcome(run)));
  const [event, time] = run.finished_at ? ["Ended ", run.finished_at] : ["Due ", run.due_at];
  return entryRow(run.id, [runState(run), h("span.note", event, when(time)), words], runDetails(run), runButtons(run));
}
