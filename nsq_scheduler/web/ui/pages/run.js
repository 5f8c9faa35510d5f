// One run with its attempts, as the list of runs and a timer's history both show it.

import { post } from "../lib/api.js";
import { dialog } from "../lib/dialog.js";
import { actionButton, badge, facts, h, toast } from "../lib/dom.js";
import { between, counted, timerLink } from "../lib/format.js";
import { refresh } from "../lib/fresh.js";
import { outputBlock } from "../lib/output.js";
import { session } from "../lib/session.js";
import { stamp, when } from "../lib/time.js";
import { REMEDIES } from "./bulk.js";

const stateOf = (run) => (run.stopping ? "stopping" : run.retrying && run.state !== "running" ? "retrying" : run.state);

export const runState = (run) => badge(stateOf(run));

/** The content of a row that opens. */
export const entryRow = (summary, details, buttons) => [h("details", h("summary.entry", { "data-key": "row" }, summary), h("div.more", details)), buttons];

export function runButtons(run) {
  const remedy = REMEDIES[stateOf(run)];
  async function retry() {
    await post(`api/runs/${run.id}/retry`);
    toast(run.held_until ? "The hold is lifted." : "The run will be tried again.");
    await refresh();
  }
  async function dismiss() {
    const content = [h("p.subject", h("span.id", run.timer_id), h("span.note", "Due ", stamp(run.due_at))), h("p", remedy.dismissal)];
    const act = async () => ((await post(`api/runs/${run.id}/dismiss`)).stopping ? "It will be stopped." : "Dismissed.");
    if (await dialog({ title: `${remedy.dismiss} this run?`, content, verb: `${remedy.dismiss} run`, danger: true, act })) await refresh();
  }
  const retries = remedy?.retry && run.state !== "queued" && actionButton("button.small", run.held_until ? "Lift hold" : remedy.retry, retry, `retry ${run.id}`);
  return remedy && h("div.buttons", retries, actionButton("button.small", remedy.dismiss, dismiss, `dismiss ${run.id}`));
}

export function runOutcome(run, zone) {
  const error = run.error && ` · ${run.error}`;
  if (run.held_until) return [run.held_because, " · ends ", when(run.held_until, zone)];
  if (run.state === "running") return [`Attempt ${run.attempts} began `, when(run.started_at, zone), error];
  if (run.state === "queued") return ["Behind an earlier run", error];
  if (run.retrying) return [`${counted(run.attempts, "attempt")}, the next `, when(run.next_attempt_at, zone), error];
  if (run.state === "waiting") return `Waiting for ${run.role ? `a node with the role ${run.role}` : "a node"}${run.limit_key ? `, or for room within the limit of ${run.limit_key}` : ""}`;
  if (run.state === "skipped") return "An earlier run was still open";
  return [counted(run.attempts, "attempt"), error];
}

export const runDetails = (run, zone) => [
  facts([["Timer", timerLink(run.timer_id)], ["Due", stamp(run.due_at, zone)], ["Fire id", h("code", run.fire_id)], ["Target", run.target && run.target + (run.path ?? "")], ["On hold", run.held_because]]),
  run.attempts > run.history.length && h("p.note", `Only the last ${run.history.length} of its ${run.attempts} attempts are kept.`),
  run.history.length > 0 && session.holder?.access === "read" && h("p.note", "Your token may not see its output."),
  run.history.map((attempt, n) => drawAttempt(run, attempt, Math.max(run.attempts - run.history.length, 0) + n + 1, zone)),
];

function drawAttempt(run, { node, started_at, finished_at, path, error, output }, place, zone) {
  const took = finished_at ? between(started_at, finished_at) : "under way";
  return h(
    error ? "div.attempt.bad" : "div.attempt",
    h("p", h("b", `Attempt ${place}`), h("span.note", " · ", stamp(started_at, zone), ` · ${took}`, node && ` · on ${node}`, path && ` · ${path}`)),
    error && h("p.error", error),
    output && outputBlock(output, `${run.id} ${started_at}`, run.type !== "http"),
  );
}
