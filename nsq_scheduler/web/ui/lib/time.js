// Times, in the zone that the switch in the header chooses. Each names its zone.

import { h } from "./dom.js";
import { duration } from "./format.js";

export const BROWSER_ZONE = Intl.DateTimeFormat().resolvedOptions().timeZone;

const CLOCK = { hour: "2-digit", minute: "2-digit", timeZoneName: "short" };
const STYLES = {
  clock: CLOCK,
  full: { weekday: "short", day: "numeric", month: "short", year: "numeric", ...CLOCK, second: "2-digit" },
};
const formats = new Map();

export const zoneChoice = () => localStorage.zone ?? "timer";

export function chooseZone(choice) {
  localStorage.zone = choice;
  document.querySelectorAll("time").forEach(paint);
}

/** A timer's own zone. A schedule that names none is in UTC. */
export const zoneOf = (timer) => timer.schedule?.timezone ?? "UTC";

/** The zone to show. `own` is the timer's; times that belong to no one timer are in the browser's. */
export const shownZone = (own) => ({ timer: own && known(own), utc: "UTC" })[zoneChoice()] ?? BROWSER_ZONE;

/** The daemon may know zones that this browser does not. */
function known(zone) {
  try {
    return formatter("full", zone) && zone;
  } catch {
    return "UTC";
  }
}

function formatter(style, timeZone) {
  const key = `${style} ${timeZone}`;
  if (!formats.has(key)) formats.set(key, new Intl.DateTimeFormat("en-GB", { ...STYLES[style], timeZone }));
  return formats.get(key);
}

export const timeText = (time, own, style = "full") => formatter(style, shownZone(own)).format(new Date(time));

function fromNow(iso) {
  const seconds = Math.round((Date.parse(iso) - Date.now()) / 1000);
  const span = duration(Math.abs(seconds) * 1000, 2, " ");
  return seconds > 0 ? `in ${span}` : seconds < 0 ? `${span} ago` : "now";
}

function paint(time) {
  const counts = time.classList.contains("counting");
  const [text, full] = [fromNow(time.dateTime), timeText(time.dateTime, time.dataset.zone)];
  time.textContent = counts ? text : full;
  time.title = counts ? full : time.dateTime;
  return time;
}

/** A date and time. */
export const stamp = (iso, own) => iso && paint(h("time", { datetime: iso, "data-zone": own }));

/** How long from now, or ago. It keeps counting. */
export const when = (iso, own) => iso && paint(h("time.counting", { datetime: iso, "data-zone": own }));

setInterval(() => document.querySelectorAll("time.counting").forEach(paint), 1000);

export const timeList = (times, own) => h("ol.times", times.map((time) => h("li", stamp(time, own), when(time, own))));

/** What the zone's clocks show at that time: "2030-03-01 09:00:00". Sweden writes ISO 8601. */
export const wallTime = (time, zone) => new Date(time).toLocaleString("sv-SE", { timeZone: known(zone) });

/** How far the zone's clocks are ahead of UTC at that instant, in ms. */
const offsetAt = (ms, zone) => Date.parse(`${wallTime(ms, zone).replace(" ", "T")}Z`) - Math.floor(ms / 1000) * 1000;

/** As one would type it beside this zone: "2030-03-01 09:00". Where that is not enough, it is in UTC and says so. */
export function typedTime(time, zone) {
  const ms = +new Date(time);
  const offset = known(zone) === zone ? offsetAt(ms, zone) : null;
  // When clocks go back, a wall time stands for the first of its two instants.
  const isClear = offset !== null && offsetAt(ms - (offsetAt(ms - 86_400_000, zone) - offset), zone) <= offset;
  const wall = new Date(isClear ? ms + offset : ms).toISOString().replace("T", " ").replace(/(:00)?\.000Z|Z/, "");
  return isClear ? wall : `${wall} UTC`;
}

/** The instant at which the zone's clocks show `wall`, such as "2030-03-01T09:00". */
export function instant(wall, zone) {
  const asUtc = Date.parse(`${wall}Z`);
  return new Date(asUtc - offsetAt(asUtc - offsetAt(asUtc, zone), zone)).toISOString();
}
