// The whole cluster: its health, its figures, what is due, what is failing, and its nodes.

import { get } from "../lib/api.js";
import { chart } from "../lib/chart.js";
import { badge, card, empty, h, slot, table, whileAnswering } from "../lib/dom.js";
import { counted, link, number, roughly, sum, timerLink } from "../lib/format.js";
import { when, zoneChoice, zoneOf } from "../lib/time.js";
import { failureGroups, groupList } from "./failures.js";

/** A timer or command that has waited this long means that the cluster is behind. */
const BEHIND_MS = 5000;
/** A clock that is further off is not followed. */
const CLOCK_TOLERANCE_MS = 100;
const SHOWN_GROUPS = 4;

export function overviewPage() {
  const [health, tiles] = [slot("div.health"), slot("div.tiles")];
  const [past, coming, due, failing, nodeList] = [slot(), slot(), slot(), slot(), slot()];

  async function loadHealth() {
    const stats = await get("stats");
    const behind = Math.max(stats.oldest_overdue_ms, stats.intake_lag_ms);
    health.show({ isReady: !Object.keys(stats.problems).length, behind: behind > BEHIND_MS && behind }, drawHealth);
    tiles.show(figures(stats), drawTiles);
  }

  const loadNodes = async () => nodeList.show((await get("api/nodes")).nodes, drawNodes);

  async function loadActivity() {
    const { fired, upcoming, soonest } = await get("api/activity");
    due.show(soonest, drawDue);
    past.show([fired, zoneChoice()], () => drawFired(fired));
    coming.show([upcoming, zoneChoice()], () => drawUpcoming(upcoming));
  }

  async function loadFailures() {
    const [retrying, failed] = await Promise.all(["retrying", "failed"].map((state) => failureGroups({ state })));
    failing.show([...retrying, ...failed].sort((a, b) => b.count - a.count), drawFailing);
  }

  async function load() {
    const parts = [loadHealth(), loadNodes(), loadActivity(), loadFailures()];
    await Promise.allSettled(parts); // Each part is drawn even if another fails.
    await Promise.all(parts);
  }

  const all = (page, query) => h("a", { href: link(page, query) }, "See all");
  const content = [
    h("div.heading", h("h1", "Overview"), health),
    tiles,
    h("div.columns", card("The last hour", past), card("The next 24 hours", coming)),
    h("div.columns", card("Failures", failing, all("failures")), card("Due next", due, all("timers", { state: "scheduled" }))),
    card("Nodes", nodeList),
  ];
  return { title: "Overview", section: "", content, load };
}

/** The banner says what the trouble is. */
function drawHealth({ isReady, behind }) {
  const well = isReady && h("span.untroubled", badge("live", "Database connected"), badge("live", "NSQ connected"));
  return whileAnswering([well, behind && badge("paused", `${roughly(behind)} behind`)], "Health unknown");
}

function figures({ timers, runs, holds, count_limit }) {
  const tile = (name, count, page, state, tone) => ({ name, count, capped: page === "runs" && count >= count_limit, href: link(page, { state }), tone: count > 0 && tone });
  return [
    tile("Scheduled", timers?.scheduled, "timers", "scheduled"),
    tile("Paused", timers?.paused, "timers", "paused"),
    tile("Running", runs?.running, "runs", "running"),
    tile("Runs waiting", runs?.waiting, "runs", "waiting"),
    tile(holds ? `Being retried, ${counted(holds, "hold")}` : "Being retried", runs?.retrying, "runs", "retrying", "warn"),
    tile("Failed runs", runs?.failed, "runs", "failed", "bad"),
  ];
}

const drawTiles = (tiles) =>
  tiles.map(({ name, count, capped, href, tone }) => h("a.tile", { href }, h("span", name), h(tone ? `b.${tone}` : "b", count === undefined ? "–" : number(count), capped && "+")));

const drawFired = ({ from, step_ms, fires, worst_lateness_ms }) =>
  chart(from, step_ms, [
    { kind: "fires", title: `${counted(sum(fires), "fire")} on all nodes, by the minute`, values: fires, format: number },
    { kind: "lateness", title: "Worst lateness", values: worst_lateness_ms, format: roughly },
  ]);

function drawUpcoming(upcoming) {
  if (!upcoming) return empty("Counting…");
  const { from, step_ms, fires, estimated } = upcoming;
  const time = (step, less = 0) => new Date(Date.parse(from) + step * step_ms - less).toISOString();
  // The first bar has the timers that are overdue too.
  const linkTo = (step) => link("timers", { due_since: step > 0 && time(step), due_until: time(step + 1, 1) });
  const title = `${estimated ? "About " : ""}${counted(sum(fires), "fire")}, by the hour. A bar leads to its timers.`;
  return chart(from, step_ms, [{ kind: "upcoming", title, values: fires, format: number, linkTo }]);
}

const drawDue = (timers) =>
  timers.length
    ? h("ul.rows", timers.map((timer) => h("li", h("div", timerLink(timer.id), h("p.note", timer.description)), when(timer.next_at, zoneOf(timer)))))
    : empty("No timer has a time to come. ", h("a.writes", { href: link("new") }, "Create a timer"));

const drawFailing = (groups) =>
  groups.length
    ? [groupList(groups.slice(0, SHOWN_GROUPS)), groups.length > SHOWN_GROUPS && empty(h("a", { href: link("failures") }, "There are more"))]
    : empty("No run is failing, and no failed run is waiting for you.");

function drawClocks(skews) {
  const wrong = Object.entries(skews).filter(([, ms]) => Math.abs(ms) > CLOCK_TOLERANCE_MS);
  return wrong.length ? wrong.map(([name, ms]) => h("p.error", `${name} is ${roughly(Math.abs(ms))} ${ms > 0 ? "ahead" : "behind"}`)) : "Agree";
}

const drawNodes = (nodes) =>
  table(
    ["Name", "State", "Version", "Roles", "Started", "Last seen", "Clocks"],
    nodes.map((node) => [
      h("span.id", node.name),
      whileAnswering(node.state === "live" && Object.keys(node.problems).length ? badge("failed", "not ready") : badge(node.state), "unknown"),
      node.version,
      node.roles.map((role) => h("span.tag", role)),
      when(node.started_at),
      when(node.seen_at),
      drawClocks(node.clock_skews_ms),
    ]),
  );
