// The dialogs that fire a timer by hand: once, or for past times.

import { command, get, randomName, rehearse } from "../lib/api.js";
import { badge, empty, h, labelled, slot } from "../lib/dom.js";
import { counted, number } from "../lib/format.js";
import { instant, shownZone, stamp, when, zoneOf } from "../lib/time.js";
import { ask, checked, subjectOf } from "./commands.js";

const MOST_ENTRIES = 1000;
/** A run by hand that is this recent may be the one that is about to be asked for again. */
const RECENT_MS = 3_600_000;

const readHistory = async (id, since) => (await get("api/timers/-/history", { id, since, limit: MOST_ENTRIES })).history;

/** Within one dialog a trigger keeps its key, so that sending it again after a lost reply does not fire again. */
function triggerer() {
  const keys = new Map();
  async function send(fields, signed, done) {
    const name = JSON.stringify(fields);
    if (!keys.has(name)) keys.set(name, randomName());
    const reply = checked(await command({ type: "trigger", ...fields, ...signed, key: keys.get(name) }));
    return reply.status === "applied" ? done : "Your earlier try had gone through, so it was not repeated.";
  }
  return { send, wasSent: (fields) => keys.has(JSON.stringify(fields)) };
}

export function runNow(timer) {
  const trigger = triggerer();

  async function prepare() {
    const recent = await readHistory(timer.id, new Date(Date.now() - RECENT_MS).toISOString());
    const last = recent.find(({ kind }) => kind === "triggered");
    const by = last?.by ?? last?.token;
    return { details: last && h("div.banner.warning", h("p", "It was already run by hand ", when(last.at), by && `, by ${by}`, ". This runs it again.")) };
  }

  const content = h("p", "It fires once, marked as manual. Its schedule stays as it is.");
  const send = (signed) => trigger.send({ id: timer.id }, signed, "Triggered.");
  return ask({ title: "Run this timer now?", subject: subjectOf(timer), prepare, content, verb: "Run timer", send });
}

/** Each time of the span as {time, past}, where `past` is what became of it before, if anything did. */
async function timesIn(span) {
  const [{ times = [], timer }, history] = await Promise.all([rehearse({ type: "trigger", ...span }).then(checked), readHistory(span.id, span.from)]);
  const fires = history.filter(({ kind }) => kind === "fired");
  const misses = history.filter(({ kind }) => kind === "missed");
  const keptSince = [...fires.map(({ at }) => at), ...misses.map(({ from }) => from)].sort()[0] ?? timer.last_fired_at;
  const outcomes = Map.groupBy(fires, ({ due_at }) => due_at);
  function pastOf(time) {
    const states = outcomes.get(time)?.map(({ run }) => run?.state ?? "fired");
    if (states) return states.every((state) => ["failed", "skipped", "cancelled", "dismissed"].includes(state)) ? states[0] : "fired";
    if (misses.some(({ from, to }) => from <= time && time <= to)) return "missed";
    return timer.runs > 0 && timer.created_at <= time && time <= keptSince ? "unknown" : "";
  }
  return times.map((time) => ({ time, past: pastOf(time) }));
}

export function backfill(timer) {
  const zone = shownZone(zoneOf(timer));
  const [outlook, trigger] = [slot("div.stack"), triggerer()];
  const [from, to] = [0, 1].map(() => h("input", { type: "datetime-local", required: true, max: "9000-01-01T00:00", oninput: look }));
  let previewed, looks = 0;

  function show(span, times) {
    previewed = { span, times };
    outlook.show(times, () => drawTimes(times, zoneOf(timer)));
  }

  async function look() {
    const asked = ++looks;
    previewed = null;
    outlook.show("", () => empty("The times that would fire appear here."));
    if (!from.validity.valid || !to.validity.valid) return;
    const span = { id: timer.id, from: instant(from.value, zone), to: instant(to.value, zone) };
    const found = await timesIn(span).catch((error) => error);
    if (asked !== looks) return;
    if (found.length) show(span, found);
    else outlook.show(found.message, () => h("p.error", found.message));
  }

  async function send(signed) {
    if (!previewed) throw new Error("Choose a span that has times, and look them over first.");
    const { span, times } = previewed;
    const now = trigger.wasSent(span) ? times : await timesIn(span).catch((error) => Promise.reject(new Error(error.message)));
    if (JSON.stringify(now) !== JSON.stringify(times)) {
      show(span, now);
      throw new Error("These times have changed since you looked. Look them over, and confirm again.");
    }
    return trigger.send(span, signed, `Triggered for ${counted(times.length, "time")}.`);
  }

  look();
  outlook.ariaLive = "polite";
  const content = [
    h("p", "It fires once for each time of its schedule in the span, in order, even those that have fired before."),
    h("div.fields", labelled(`From (${zone})`, from), labelled(`To (${zone})`, to)),
    outlook,
  ];
  return ask({ title: "Backfill this timer?", subject: subjectOf(timer), content, verb: "Fire these", send });
}

function drawTimes(times, zone) {
  const [fired, unknown] = ["fired", "unknown"].map((kind) => times.filter(({ past }) => past === kind).length);
  const words = [
    fired > 0 && `${number(fired)} of them fired before, and will fire again.`,
    unknown > 0 && `The history does not go back far enough to tell whether ${counted(unknown, "time")} fired before.`,
  ].filter(Boolean);
  return [
    h("b", counted(times.length, "fire")),
    words.length > 0 && h("p.banner.warning", words.join(" ")),
    h("ol.times.scrolling", { tabindex: 0 }, times.map(({ time, past }) => h("li", stamp(time, zone), past && badge(past)))),
  ];
}
