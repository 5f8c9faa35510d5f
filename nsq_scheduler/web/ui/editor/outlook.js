// The preview: what the timer will do if the form is saved as it stands.

import { preview, send } from "../lib/api.js";
import { empty, h } from "../lib/dom.js";
import { counted } from "../lib/format.js";
import { objectText } from "../lib/json.js";
import { timeList, typedTime } from "../lib/time.js";
import { isLive, nextTimes } from "../lib/timers.js";

/** For a timer that starts now. Throws an ApiError if the schedule is wrong. */
export async function foreseeStart(schedule) {
  const found = await preview(objectText(schedule));
  const remark = schedule.has("at") && Date.parse(found.next[0]) < Date.now() && "This time has passed, so a new timer would fire at once.";
  return { ...found, remark, zone: JSON.parse(schedule.get("timezone") ?? '"UTC"') };
}

/** For a stored timer, with a new schedule or none. A dry run lets its pause and its runs so far count. */
export async function foreseeChange(timer, schedule) {
  const fresh = schedule && (await foreseeStart(schedule));
  const subject = `"id":${JSON.stringify(timer.id)}`;
  const commands = [schedule && `{"type":"modify",${subject},"schedule":${objectText(schedule)}}`, `{"type":"resume",${subject}}`].filter(Boolean);
  const replies = JSON.parse(await send("POST", "api/commands?dry_run=true", `[${commands}]`));
  const resumed = replies.at(-1).timer ?? timer;
  const next = await nextTimes(resumed);
  let remark = replies.at(-1).status === "applied" && "It is paused, and saving leaves it so. If it were resumed now, it would fire at:";
  if (!next.length && replies[0].status === "applied") remark = `Nothing is left to fire after its ${counted(resumed.runs, "run")} so far, so saving ends this timer.`;
  else if (!next.length) remark = isLive(resumed) ? "It has no time left to fire." : `It is ${resumed.state}, so it has no time left to fire.`;
  return { description: resumed.description, next, closed: fresh?.closed, zone: resumed.schedule?.timezone ?? "UTC", remark: replies[0].error?.message ?? remark };
}

export function drawOutlook({ description, next, closed = [], zone, remark }) {
  const passed = closed.filter(({ date, moved_to }) => next.length && (moved_to ?? date) <= typedTime(next.at(-1), zone));
  return [
    h("p.lead", description),
    remark && h(next.length ? "p.note" : "p.error", remark),
    next.length > 0 && timeList(next, zone),
    passed.length > 0 && h("ul.closed.note", passed.map(({ date, reason, moved_to }) => h("li", `${date} is closed (${reason}): ${moved_to ? `moved to ${moved_to}` : "skipped"}`))),
  ];
}

export const drawNoOutlook = (words) => empty(words || "The next five times appear here as you type.");
