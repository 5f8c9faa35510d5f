// The preview: what the timer will do if the form is saved as it stands.

import { ApiError, preview, send } from "../lib/api.js";
import { empty, h } from "../lib/dom.js";
import { counted } from "../lib/format.js";
import { objectText } from "../lib/json.js";
import { timeList, timeText, wallTime, zoneOf } from "../lib/time.js";
import { isLive, nextTimes } from "../lib/timers.js";

// An outlook is {description, next, closed, zone}, with a `remark` about it, or a `warning` that saving asks about.

const pastTime = ({ misfire, window }, paused) =>
  `This time has passed, so the timer will ${misfire === "skip" ? "fire at once or, past its grace, be skipped" : "fire at once"}${paused ? " when it is resumed" : ""}.${window ? " Outside its hours, it waits for them." : ""}`;

/** For a timer that starts now. Throws an ApiError if the schedule is wrong. */
export async function foreseeStart(schedule, paused) {
  const text = objectText(schedule);
  const { timezone: zone, ...found } = await preview(text);
  return { ...found, zone, warning: schedule.has("at") && Date.parse(found.next[0]) < Date.now() && pastTime(JSON.parse(text), paused) };
}

/** For a stored timer, with a new schedule or none. A dry run lets its pause and its runs so far count. */
export async function foreseeChange(timer, schedule) {
  const subject = `"id":${JSON.stringify(timer.id)}`;
  const commands = [`{"type":"resume",${subject}}`, schedule && `{"type":"modify",${subject},"schedule":${objectText(schedule)}}`].filter(Boolean);
  const [resumed, modified = resumed] = JSON.parse(await send("POST", "api/commands?dry_run=true", `[${commands}]`));
  if (modified.error) throw new ApiError(400, modified.error);
  const [before, after, paused] = [resumed.timer ?? timer, modified.timer ?? timer, resumed.status === "applied"];
  const [next, fresh] = await Promise.all([nextTimes(after), schedule && foreseeStart(schedule, paused)]);
  const outlook = { description: after.description, next, closed: fresh?.closed, zone: zoneOf(after) };
  if (next.length) {
    const isMoved = after.next_at !== before.next_at;
    const sameDay = isMoved && after.again_same_day && `It last fired on ${timeText(after.last_fired_at, zoneOf(after))}, and will fire again that same day.`;
    const remark = paused ? "It is paused, and saving leaves it so. If it were resumed now, it would fire at:" : before.again_same_day && sameDay;
    // Saving does not ask about a timer that would have fired again that day anyway.
    return { ...outlook, remark, warning: (isMoved && fresh.warning) || (!before.again_same_day && sameDay) };
  }
  if (schedule && modified.status === "applied") return { ...outlook, warning: `Nothing is left to fire after its ${counted(after.runs, "run")} so far, so saving ends this timer.` };
  return { ...outlook, remark: isLive(after) ? "It has no time left to fire." : `It is ${after.state}, so it has no time left to fire.` };
}

export function drawOutlook({ description, next, closed = [], zone, remark, warning }) {
  const passed = closed.filter(({ date, moved_to }) => next.length && (moved_to ?? date) <= wallTime(next.at(-1), zone));
  return [
    h("p.lead", description),
    warning && h("p.banner.warning", warning),
    remark && h("p.note", remark),
    next.length > 0 && timeList(next, zone),
    passed.length > 0 && h("ul.closed.note", passed.map(({ date, reason, moved_to }) => h("li", `${date} is closed (${reason}): ${moved_to ? `moved to ${moved_to}` : "skipped"}`))),
  ];
}

export const drawNoOutlook = (words) => empty(words || "The next five times appear here as you type.");
