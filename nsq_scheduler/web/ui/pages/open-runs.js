// The banners on a timer's page for its runs that are failing, running or being backfilled.

import { get, post } from "../lib/api.js";
import { dialog } from "../lib/dialog.js";
import { actionButton, h } from "../lib/dom.js";
import { counted, link } from "../lib/format.js";
import { refresh } from "../lib/fresh.js";
import { when } from "../lib/time.js";
import { select } from "./bulk.js";
import { subjectOf } from "./commands.js";
import { runButtons, runOutcome } from "./run.js";

const SHOWN_RUNS = 3;
const MOST_RUNS = 1000;

const runsOf = async (timer, state, limit) => (await get("api/runs", { timer, state, limit })).runs;
const isBackfilled = (run) => run.backfill;

export async function readOpenRuns(id) {
  const [retrying, running, waiting, queued] = await Promise.all(["retrying", "running", "waiting", "queued"].map((state) => runsOf(id, state, SHOWN_RUNS)));
  // Runs that are queued behind a failing one count as retrying too, and have less to tell.
  const failing = [...running, ...waiting, ...retrying].find((run) => run.retrying);
  return { failing, running: running.filter((run) => run !== failing), isBackfilling: [...waiting, ...queued].some(isBackfilled) };
}

export const drawOpenRuns = (timer, { failing, running, isBackfilling }, zone) => [
  failing && h("div.banner", h("p", h("b", failing.held_until ? "On hold: " : "Failing: "), runOutcome(failing, zone)), runButtons(failing)),
  running.map((run) => h("div.banner.notice", h("p", h("b", run.stopping ? "Being stopped: " : "Running: "), "an attempt began ", when(run.started_at, zone), "."), runButtons(run))),
  isBackfilling &&
    h(
      "div.banner.notice",
      h("p", h("b", "A backfill is under way. "), h("a", { href: link("runs", { timer: timer.id }) }, "See its runs")),
      actionButton("button.small", "Stop backfill", () => stopBackfill(timer)),
    ),
];

async function stopBackfill(timer) {
  const box = h("input", { type: "checkbox" });
  let selected;

  async function prepare() {
    const lists = ["running", "waiting", "queued"].map((state) => runsOf(timer.id, state, MOST_RUNS));
    const [found, running, ...waiting] = await Promise.all([select("dismiss", { timer: timer.id, state: "waiting" }), ...lists]);
    if (!(selected = found).count) throw new Error("Nothing of it is waiting any more.");
    const others = waiting.flat().filter((run) => !run.backfill).length;
    const details = [
      others > 0 && h("p.banner.warning", `That includes ${counted(others, "waiting run")} from outside the backfill.`),
      running.some(isBackfilled) && h("label.field.check", box, "Also stop what is running of it"),
    ];
    return { title: `Drop ${counted(selected.count, "waiting run")}?`, details };
  }

  async function act() {
    const count = await selected.act();
    const running = box.checked ? (await runsOf(timer.id, "running", MOST_RUNS)).filter(isBackfilled) : [];
    // One that has succeeded meanwhile is refused.
    await Promise.all(running.map(({ id }) => post(`api/runs/${id}/dismiss`).catch((error) => error.status === 400 || Promise.reject(error))));
    return `The backfill is stopped, and ${counted(count, "run")} dropped.`;
  }

  const content = h("p", "The timer itself goes on as scheduled.");
  if (await dialog({ title: "Stop the backfill?", subject: subjectOf(timer), prepare, content, verb: "Drop them", danger: true, act })) await refresh();
}
