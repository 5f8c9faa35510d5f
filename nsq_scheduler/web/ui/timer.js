// One timer: what it is, when it fires, what it sends, and how its runs went.

import { command, get, nextTimes, send, timerPath } from "./api.js";
import { actionButton, badge, card, confirmed, empty, facts, h, slot, toast } from "./dom.js";
import { dateTime, duration, link, number, tagLinks, timeList, when } from "./format.js";
import { jsonBlock, members } from "./json.js";
import { runList } from "./runs.js";

export const isLive = (timer) => timer.state === "scheduled" || timer.state === "paused";

export async function timerPage({ id = "" }) {
  const [heading, schedule, upcoming, action, history] = [slot(), slot("div.padded"), slot("div.padded"), slot("div.padded"), slot()];

  async function refresh() {
    const text = await send("GET", timerPath(id));
    const timer = JSON.parse(text);
    const [times, { runs }] = await Promise.all([nextTimes(timer), get(`${timerPath(id)}/runs`, { limit: 25 })]);
    heading.show([timer.state, timer.description, timer.error], () => drawHeading(timer, refresh));
    schedule.show(timer, drawSchedule);
    upcoming.show([times, timer.state, timer.schedule], () => drawUpcoming(timer, times));
    action.show(members(text).get("action"), drawAction);
    history.show(runs, () =>
      runs.length ? runList(runs, refresh, (run) => h("span", dateTime(run.due_at))) : empty("It has not fired yet."),
    );
  }

  await refresh();
  const content = [
    heading,
    h("div.columns", card("Schedule", schedule), card("Next times", upcoming)),
    card("Action", action),
    card("Runs", history),
  ];
  return { title: id, section: "timers", content, refresh };
}

function drawHeading(timer, refresh) {
  const order = (type, done) => async () => {
    await command(type, timer.id);
    toast(done);
    await refresh();
  };
  async function cancel() {
    const sure = await confirmed("Cancel this timer?", "It will not fire again, and its waiting runs and retries are dropped.", "Cancel timer");
    if (sure) await order("cancel", "Cancelled.")();
  }
  const [label, ...toggle] = timer.state === "paused" ? ["Resume", "resume", "Resumed."] : ["Pause", "pause", "Paused."];
  // Only a watched row starts or changes a call of its model.
  const edit = timer.action && timer.action.type !== "model" && h("a.button", { href: link("edit", { id: timer.id }) }, isLive(timer) ? "Edit" : "Start again");
  const buttons = isLive(timer)
    ? [
        actionButton("button", "Run now", order("trigger", "Triggered.")),
        actionButton("button", label, order(...toggle), "toggle"),
        edit,
        actionButton("button.danger", "Cancel", cancel),
      ]
    : edit;
  return [
    h(
      "div.heading",
      h("div.named", h("div.title", h("h1", timer.id), badge(timer.state)), h("p.lead", timer.description)),
      h("div.buttons", buttons),
    ),
    timer.error && h("p.banner", h("b", "Last error: "), timer.error),
  ];
}

const label = (name) => name === "url" ? "URL" : name[0].toUpperCase() + name.slice(1).replaceAll("_", " ");

/** Settings as a flat list. A duration is stored as milliseconds. */
function settings(object, parent = "") {
  return Object.entries(object ?? {}).flatMap(([name, value]) => {
    if (value?.constructor === Object) return settings(value, `${parent}${name} · `);
    if (typeof value === "number" && /timeout|delay/.test(name)) value = duration(value);
    const words = [value].flat().map((word) => h("code", typeof word === "string" ? word : JSON.stringify(word)));
    return value == null ? [] : [[label(parent + name), words]];
  });
}

const drawSchedule = (timer) =>
  facts([
    ...settings(timer.schedule),
    ["Scheduled fires", number(timer.runs)],
    ["Missed", timer.missed ? number(timer.missed) : null],
    ["Last fired", when(timer.last_fired_at)],
    ["Tags", timer.tags.length ? tagLinks(timer.tags) : null],
    ["Notifies", timer.notify && h("code", timer.notify)],
  ]);

function drawUpcoming(timer, times) {
  if (times.length) return timeList(times, timer.schedule.timezone);
  if (timer.state === "paused") return empty("None while it is paused.");
  return empty(isLive(timer) ? "None. It ends when its last run does." : `None. It is ${timer.state}.`);
}

function drawAction(raw) {
  if (raw === "null") return empty("The stored action cannot be read.");
  const { message, text, base64, timeout, retry, overlap, node, ...target } = JSON.parse(raw);
  const plain = text ?? base64;
  const payload = message !== undefined ? jsonBlock(members(raw).get("message")) : plain && h("pre.code", { tabindex: 0 }, plain);
  const name = message !== undefined ? "Message" : text ? "Text" : "Base64";
  return facts([...settings(target), [name, payload], ...settings({ timeout, retry, overlap, node })]);
}
