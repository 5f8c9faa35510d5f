// Runs, each with its attempts: a page of all of them, and the list that a timer's page uses.

import { get, send } from "./api.js";
import { actionButton, badge, empty, facts, h, slot, toast } from "./dom.js";
import { dateTime, roughly, timerLink, when } from "./format.js";
import { PAGE_SIZE, pager, stateTabs } from "./lists.js";

const STATES = ["waiting", "queued", "running", "succeeded", "failed", "skipped", "cancelled"];

export function runsPage({ state = "", cursor = "" }) {
  const query = { state, cursor };
  const results = slot();
  async function refresh() {
    results.show(await get("api/runs", { ...query, limit: PAGE_SIZE }), (page) => [
      h(
        "div.card",
        page.runs.length
          ? runList(page.runs, refresh, (run) => h("span.id", run.timer_id))
          : empty("No runs here. Published messages are listed with their timers."),
      ),
      pager("runs", query, page.cursor),
    ]);
  }
  const content = [h("div.heading", h("h1", "Runs"), stateTabs("runs", STATES, query)), results];
  return { title: "Runs", section: "runs", content, refresh };
}

export function retryButton(run, refresh) {
  async function retry() {
    await send("POST", `api/runs/${run.id}/retry`);
    toast("The run will be tried again.");
    await refresh();
  }
  return run.state === "failed" && actionButton("button.small", "Retry", retry, `retry ${run.id}`);
}

export const runList = (runs, refresh, title) =>
  h(
    "ul.runs",
    runs.map((run) =>
      h(
        "li",
        h(
          "details",
          h(
            "summary",
            { "data-key": `${run.id} ${run.fire_id}` },
            h("span", badge(run.state)),
            title(run),
            h("span.note", outcome(run)),
            when(run.finished_at ?? run.started_at ?? run.due_at),
          ),
          h(
            "div.more",
            facts([["Timer", timerLink(run.timer_id)], ["Due", run.due_at], ["Fire id", h("code", run.fire_id)], ["Target", run.target]]),
            run.history.map((attempt, n) => drawAttempt(attempt, run.attempts - run.history.length + n + 1)),
          ),
        ),
        retryButton(run, refresh),
      ),
    ),
  );

function outcome(run) {
  if (run.state === "waiting") {
    if (Date.parse(run.next_attempt_at) > Date.now()) return ["Next attempt ", when(run.next_attempt_at)];
    return run.role ? `Waiting for a node with the role ${run.role}` : "Waiting for a node";
  }
  if (run.state === "queued") return "Behind an earlier run";
  if (run.state === "skipped") return "An earlier run was still open";
  if (!run.id) return `Published ${roughly(Date.parse(run.started_at) - Date.parse(run.due_at))} after it was due`;
  return [run.attempts === 1 ? "1 attempt" : `${run.attempts} attempts`, run.error && ` · ${run.error}`];
}

function drawAttempt({ node, started_at, finished_at, error, output }, place) {
  const took = finished_at ? roughly(Date.parse(finished_at) - Date.parse(started_at)) : "under way";
  return (
    node &&
    h(
      error ? "div.attempt.bad" : "div.attempt",
      h("p", h("b", `Attempt ${place}`), h("span.note", ` · ${dateTime(started_at)} · ${took} · on ${node}`)),
      error && h("p.error", error),
      output && h("pre.code", { tabindex: 0 }, output),
    )
  );
}
