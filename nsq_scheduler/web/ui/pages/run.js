// One run with its attempts, as the list of runs and a timer's history both show it.

import { post } from "../lib/api.js";
import { dialog } from "../lib/dialog.js";
import { actionButton, badge, facts, h, toast } from "../lib/dom.js";
import { between, counted, timerLink } from "../lib/format.js";
import { refresh } from "../lib/fresh.js";
import { outputBlock } from "../lib/output.js";
import { stamp, when } from "../lib/time.js";

/** What can be done about runs in each state that needs someone. */
export const REMEDIES = {
  failed: { retry: "Retry", dismissal: "Dismissed runs are not delivered, and no longer count as failed." },
  retrying: { retry: "Try now", dismissal: "Dismissed runs are not tried again, so they are never delivered." },
};

const stateOf = (run) => (run.retrying ? "retrying" : run.state);

export const runState = (run) => badge(stateOf(run));

/** The content of a row that opens. */
export const entryRow = (summary, details, buttons) => [h("details", h("summary.entry", { "data-key": "row" }, summary), h("div.more", details)), buttons];

export function runButtons(run) {
  const remedy = REMEDIES[stateOf(run)];
  async function retry() {
    await post(`api/runs/${run.id}/retry`);
    toast("The run will be tried again.");
    await refresh();
  }
  async function dismiss() {
    const content = [h("p.subject", h("span.id", run.timer_id), h("span.note", "Due ", stamp(run.due_at))), h("p", remedy.dismissal)];
    const act = () => post(`api/runs/${run.id}/dismiss`).then(() => "Dismissed.");
    if (await dialog({ title: "Dismiss this run?", content, verb: "Dismiss run", danger: true, act })) await refresh();
  }
  return remedy && h("div.buttons", actionButton("button.small", remedy.retry, retry, `retry ${run.id}`), actionButton("button.small", "Dismiss", dismiss, `dismiss ${run.id}`));
}

export function runOutcome(run, zone) {
  if (run.retrying) return [`${counted(run.attempts, "attempt")}, the next `, when(run.next_attempt_at, zone), ` · ${run.error}`];
  if (run.state === "waiting") return `Waiting for ${run.role ? `a node with the role ${run.role}` : "a node"}${run.limit_key ? `, or for its turn at ${run.limit_key}` : ""}`;
  if (run.state === "queued") return "Behind an earlier run";
  if (run.state === "skipped") return "An earlier run was still open";
  return [counted(run.attempts, "attempt"), run.error && ` · ${run.error}`];
}

export const runDetails = (run, zone) => [
  facts([["Timer", timerLink(run.timer_id)], ["Due", stamp(run.due_at, zone)], ["Fire id", h("code", run.fire_id)], ["Target", run.target]]),
  run.attempts > run.history.length && h("p.note", `Only the last ${run.history.length} of its ${run.attempts} attempts are kept.`),
  run.history.map((attempt, n) => drawAttempt(run, attempt, Math.max(run.attempts - run.history.length, 0) + n + 1, zone)),
];

function drawAttempt(run, { node, started_at, finished_at, error, output }, place, zone) {
  const took = finished_at ? between(started_at, finished_at) : "under way";
  return h(
    error ? "div.attempt.bad" : "div.attempt",
    h("p", h("b", `Attempt ${place}`), h("span.note", " · ", stamp(started_at, zone), ` · ${took}`, node && ` · on ${node}`)),
    error && h("p.error", error),
    output && outputBlock(output, `${run.id} ${started_at}`, run.type !== "http"),
  );
}
