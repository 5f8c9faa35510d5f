// One timer: what it is, when it fires, what it sends, and what has happened to it.

import { timerText } from "../lib/api.js";
import { actionButton, badge, card, empty, facts, h, slot } from "../lib/dom.js";
import { duration, link, number, tagLinks } from "../lib/format.js";
import { jsonBlock, members } from "../lib/json.js";
import { stamp, timeList, zoneOf } from "../lib/time.js";
import { isEditable, isLive, nextTimes, repeats } from "../lib/timers.js";
import { commandById } from "./commands.js";
import { eraseButton } from "./erase.js";
import { drawOpenRuns, readOpenRuns } from "./open-runs.js";
import { timeline } from "./timeline.js";
import { backfill, runNow } from "./triggers.js";

export function timerPage({ id = "", until = "", cursor = "" }) {
  const [heading, trouble] = [slot(), slot("div.banners")];
  const [schedule, upcoming, action] = [slot("div.padded"), slot("div.padded"), slot("div.padded")];
  const history = timeline({ id, until, cursor });

  async function load() {
    const [text, open, entries] = await Promise.all([timerText(id), readOpenRuns(id), history.fetch()]);
    const timer = JSON.parse(text);
    heading.show([timer.state, timer.version, timer.description], () => drawHeading(timer));
    trouble.show([timer.error, timer.dropped, open], () => [!open.failing && drawEnding(timer), drawOpenRuns(timer, open, zoneOf(timer))]);
    schedule.show(timer, drawSchedule);
    action.show(members(text).get("action"), drawAction);
    history.show(entries, timer);
    const times = await nextTimes(timer);
    upcoming.show([times, timer.state, timer.schedule], () => drawUpcoming(timer, times));
  }

  heading.show(null, () => h("h1", id));
  const content = [heading, trouble, h("div.columns", card("Schedule", schedule), card("Next times", upcoming)), card("Action", action), history.element];
  return { title: id, section: "timers", content, load };
}

function drawHeading(timer) {
  const [label, toggle] = timer.state === "paused" ? ["Resume", "resume"] : ["Pause", "pause"];
  // Only a watched row starts or changes a call of its model.
  const editor = (page, words) => timer.action && timer.action.type !== "model" && h("a.button.writes", { href: link(page, { id: timer.id }) }, words);
  const buttons = [
    isLive(timer) && [
      actionButton("button", "Run now", () => runNow(timer)),
      repeats(timer) && actionButton("button", "Backfill", () => backfill(timer)),
      actionButton("button", label, () => commandById(toggle, timer), "toggle"),
    ],
    isEditable(timer) && editor("edit", "Edit"),
    isLive(timer) ? actionButton("button.danger", "Cancel", () => commandById("cancel", timer)) : editor("new", "Start again"),
    eraseButton(timer),
  ];
  return h(
    "div.heading",
    h("div.named", h("div.title", h("h1", timer.id), badge(timer.state)), h("p.lead", timer.description), timer.note && h("p.prose", timer.note)),
    h("div.buttons", buttons),
  );
}

function drawEnding(timer) {
  if (timer.dropped) return h("div.banner.warning", h("p", h("b", "Skipped, never fired: "), "it was reached later than its grace allows."));
  return timer.error && h("div.banner", h("p", h("b", "Last error: "), timer.error));
}

const label = (name) => name === "url" ? "URL" : name[0].toUpperCase() + name.slice(1).replaceAll("_", " ");

/** Settings as a flat list. A duration is stored as milliseconds. */
function settings(object, parent = "") {
  return Object.entries(object ?? {}).flatMap(([name, value]) => {
    if (value?.constructor === Object) return Object.keys(value).length ? settings(value, `${parent}${name} · `) : [[label(parent + name), "Yes"]];
    if (typeof value === "number" && /timeout|delay/.test(name)) value = duration(value);
    const words = [value].flat().map((word) => h("code", typeof word === "string" && word ? word : JSON.stringify(word)));
    return value == null ? [] : [[label(parent + name), words]];
  });
}

function drawSchedule(timer) {
  const { at, start_at, end_at, ...rest } = timer.schedule ?? {};
  const time = (iso) => stamp(iso, zoneOf(timer));
  return facts([
    ["At", time(at)],
    ...settings(rest),
    ["Not before", time(start_at)],
    ["Not after", time(end_at)],
    ["Scheduled fires", number(timer.runs)],
    ["Missed", timer.missed ? number(timer.missed) : null],
    ["Last fired", time(timer.last_fired_at)],
    ["Created", time(timer.created_at)],
    ["Tags", timer.tags.length ? tagLinks(timer.tags) : null],
    ["Owner", timer.owner && h("code", timer.owner)],
    ["Notifies", timer.notify && h("code", timer.notify)],
  ]);
}

function drawUpcoming(timer, times) {
  if (times.length) return timeList(times, zoneOf(timer));
  if (timer.state === "paused") return empty("None while it is paused.");
  return empty(isLive(timer) ? "None. It ends when its last run does." : `None. It is ${timer.state}.`);
}

function drawAction(raw) {
  if (raw === "null") return empty("The stored action cannot be read.");
  const { message, text, base64, timeout, retry, overlap, limit, node, ...target } = JSON.parse(raw);
  const plain = text ?? base64;
  const payload = message !== undefined ? jsonBlock(members(raw).get("message")) : plain && h("pre.code", { tabindex: 0 }, plain);
  const name = message !== undefined ? "Message" : text ? "Text" : "Base64";
  return facts([...settings(target), [name, payload], ...settings({ timeout, retry, overlap, limit, node })]);
}
