// The runs of all timers.

import { get } from "../lib/api.js";
import { empty, h, slot } from "../lib/dom.js";
import { link } from "../lib/format.js";
import { countWords, filters, forPage, keepCurrent, PAGE_SIZE, pager, stateTabs } from "../lib/lists.js";
import { rowList } from "../lib/rows.js";
import { when } from "../lib/time.js";
import { bulkButtons } from "./bulk.js";
import { entryRow, runButtons, runDetails, runOutcome, runState } from "./run.js";

const STATES = ["waiting", "retrying", "queued", "running", "succeeded", "failed", "dismissed", "skipped", "cancelled"];
const NO_RUNS = "No runs here. Published messages are in their timers' histories.";

export function runsPage({ state = "", prefix = "", tag = "", timer = "", target = "", path = "", error = "", cursor = "" }) {
  const query = { state, prefix, tag, timer, target, path, error, cursor };
  const [tabs, bulk, list, none, pages] = [slot(), slot(), rowList("ol.entries"), slot(), slot()];
  const results = h("div", h("div.card", list, none), pages);
  const count = h("span.lead");
  let shown;

  function drawControls() {
    tabs.show(query, () => stateTabs("runs", STATES, query));
    keepCurrent([count, bulk, results], shown, query);
  }

  async function load() {
    const asked = { ...query };
    const { cursor, ...filter } = asked;
    const { runs, ...page } = await get("api/runs", { ...forPage(asked), limit: PAGE_SIZE, count: true });
    bulk.show(runs.length > 0 && filter, () => runs.length > 0 && bulkButtons(filter, { suffix: " all" }));
    list.show(asked, runs.map((run) => [run.id, run]), drawRun);
    none.show(!runs.length && (page.cursor ? "None so far. The next page searches further." : NO_RUNS), (words) => words && empty(words));
    pages.show([asked, page.cursor], () => pager("runs", asked, page.cursor));
    count.textContent = countWords(page, "run");
    shown = asked;
    drawControls();
  }

  drawControls();
  const group = (timer || target || error) && h("p.lead", "Only ", [timer, target + path, error].filter(Boolean).join(" · "), " ", h("a", { href: link("runs", { state }) }, "Show all"));
  const search = filters("runs", query, { prefix: "Timer's id begins with…", tag: "Tag" }, drawControls);
  const content = [h("div.heading", h("div.named", h("div.title", h("h1", "Runs"), count), group), bulk), h("div.toolbar", search, tabs), results];
  return { title: "Runs", section: "runs", content, load };
}

function drawRun(run) {
  const words = h("span.words", h("span.id", run.timer_id, run.backfill && [" ", h("span.tag", "backfill")]), h("span.note", runOutcome(run)));
  const [event, time] = run.finished_at ? ["Ended ", run.finished_at] : ["Due ", run.due_at];
  return entryRow([runState(run), h("span.note", event, when(time)), words], runDetails(run), runButtons(run));
}
