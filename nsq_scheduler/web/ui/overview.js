// Health, figures, what is due next, what failed, and the nodes.

import { get } from "./api.js";
import { chart } from "./chart.js";
import { badge, card, empty, h, slot, table } from "./dom.js";
import { link, number, roughly, timerLink, when } from "./format.js";
import { retryButton } from "./runs.js";

/** A timer or command that has waited this long (ms) means that the node is behind. */
const BEHIND = 5000;

export function overviewPage() {
  const [health, tiles, plots, due, failed, nodes] = [slot("div.health"), slot("div.tiles"), slot(), slot(), slot(), slot()];

  async function refresh() {
    const stats = await get("stats");
    const behind = Math.max(stats.oldest_overdue_ms, stats.intake_lag_ms);
    health.show({ problems: stats.problems, behind: behind > BEHIND && behind }, drawHealth);
    tiles.show(figures(stats), drawTiles);
    plots.show((await get("api/activity")).fired, chart);
    due.show((await get("api/timers", { state: "scheduled", limit: 6 })).timers, drawDue);
    failed.show((await get("api/runs", { state: "failed", limit: 6 })).runs, (runs) => drawFailed(runs, refresh));
    nodes.show((await get("api/nodes")).nodes, drawNodes);
  }

  const all = (page, state) => h("a", { href: link(page, { state }) }, "See all");
  const content = [
    h("div.heading", h("h1", "Overview"), health),
    tiles,
    card("Fires and lateness", plots, h("span.note", "On all nodes")),
    h("div.columns", card("Due next", due, all("timers", "scheduled")), card("Failed runs", failed, all("runs", "failed"))),
    card("Nodes", nodes),
  ];
  return { title: "Overview", section: "", content, refresh };
}

function drawHealth({ problems, behind }) {
  const part = (key, name) =>
    problems[key] ? h("span.badge.failed", `${name}: ${problems[key]}`) : h("span.badge.live", `${name} connected`);
  return [part("store", "Database"), part("bus", "NSQ"), behind && h("span.badge.paused", `${roughly(behind)} behind`)];
}

function figures({ timers, runs, lateness, count_limit }) {
  const count = (value) => (value === undefined ? "–" : number(value) + (value >= count_limit ? "+" : ""));
  const bound = Object.entries(lateness.within_ms).find(([, within]) => within >= 0.99 * lateness.count);
  const p99 = !lateness.count ? "–" : bound ? `≤ ${roughly(+bound[0])}` : "> 5m";
  return [
    { name: "Scheduled", value: count(timers?.scheduled), href: link("timers", { state: "scheduled" }) },
    { name: "Paused", value: count(timers?.paused), href: link("timers", { state: "paused" }) },
    { name: "Running", value: count(runs?.running), href: link("runs", { state: "running" }) },
    { name: "Failed runs", value: count(runs?.failed), href: link("runs", { state: "failed" }), bad: runs?.failed > 0 },
    { name: "Fired since start", value: number(lateness.count) },
    { name: "Lateness, p99", value: p99 },
  ];
}

const drawTiles = (tiles) =>
  tiles.map(({ name, value, href, bad }) => h(href ? "a.tile" : "div.tile", { href }, h("span", name), h(bad ? "b.bad" : "b", value)));

const row = (id, detail, ...end) => h("li", h("div", timerLink(id), h("p.note", { title: detail }, detail)), end);

const drawDue = (timers) =>
  timers.length
    ? h("ul.rows", timers.map((timer) => row(timer.id, timer.description, when(timer.next_at) ?? badge("running"))))
    : empty("Nothing is scheduled. ", h("a", { href: link("new") }, "Create a timer"));

const drawFailed = (runs, refresh) =>
  runs.length
    ? h("ul.rows", runs.map((run) => row(run.timer_id, run.error, when(run.finished_at), retryButton(run, refresh))))
    : empty("No run has failed.");

const drawNodes = (nodes) =>
  table(
    ["Name", "State", "Version", "Roles", "Started", "Last seen", "Clock skew"],
    nodes.map((node) => [
      h("span.id", node.name), badge(node.state), node.version, node.roles.map((role) => h("span.tag", role)),
      when(node.started_at), when(node.seen_at), `${node.clock_skew_ms} ms`,
    ]),
  );
