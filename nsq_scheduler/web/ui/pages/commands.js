// The dialogs that send commands. Each names what it acts on, and can be sent twice without harm.

import { ApiError, command, get, randomName, rehearse } from "../lib/api.js";
import { dialog } from "../lib/dialog.js";
import { empty, h, labelled, slot } from "../lib/dom.js";
import { counted, number } from "../lib/format.js";
import { refresh } from "../lib/fresh.js";
import { signature } from "../lib/session.js";
import { instant, shownZone, timeList, zoneOf } from "../lib/time.js";

const ORDERS = {
  pause: { verb: "Pause", done: "Paused", effect: "Times that pass during a pause do not fire. Runs already made still go on." },
  resume: { verb: "Resume", done: "Resumed", effect: "A repeating timer goes on from its next time. A one-shot that fell due meanwhile fires now." },
  cancel: { verb: "Cancel", done: "Cancelled", effect: "Nothing more will fire, and waiting runs and retries are dropped.", danger: true },
};
/** A backfill's preview lists this many times from each end. */
const ENDS = 3;

/** `send` is given the reason and the name. */
async function ask({ content, send, ...rest }) {
  const { element, read } = signature();
  if (await dialog({ ...rest, content: [content, element], act: () => send(read()) })) await refresh();
}

function checked(reply) {
  if (reply.status === "not_found") throw new ApiError(404, { message: `This timer is ${reply.timer?.state ?? "gone"}.` });
  return reply;
}

const subject = (timer) => h("p.subject", h("span.id", timer.id), h("span.note", timer.description));

export function order(type, timer) {
  const { verb, done, effect, danger } = ORDERS[type];
  async function send(signed) {
    const reply = checked(await command({ type, id: timer.id, ...signed }));
    return reply.status === "applied" ? `${done}.` : `It is ${reply.timer.state} already.`;
  }
  return ask({ title: `${verb} this timer?`, content: [subject(timer), h("p", effect)], verb: `${verb} timer`, danger, send });
}

export async function orderByTag(type, tag) {
  const { verb, done, effect, danger } = ORDERS[type];
  const address = location.hash;
  const { timers: { scheduled, paused }, complete } = await get("api/tags/-", { id: tag });
  if (location.hash !== address) return;
  const count = { pause: scheduled, resume: paused, cancel: scheduled + paused }[type];
  const about = complete ? "" : "at least ";
  const content = [
    h("p.subject", h("span.id", tag), h("span.note", `This tag has ${about}${number(scheduled)} scheduled and ${about}${number(paused)} paused.`, !complete && " It has too many timers to count them all.")),
    h("p", `This goes by the tag alone, whatever else the list is filtered by. ${effect}`),
  ];
  const send = (signed) => command({ type, tag, ...signed }).then(() => `${done}.`);
  await ask({ title: `${verb} ${about}${counted(count, "timer")}?`, content, verb: `${verb} them`, danger, send });
}

/** A trigger keeps its key until it is answered, even over a reload, so a second try cannot fire again. */
async function trigger(fields, signed, done) {
  const name = `trigger:${JSON.stringify(fields)}`;
  const key = (sessionStorage[name] ??= randomName());
  const reply = await command({ type: "trigger", ...fields, ...signed, key });
  sessionStorage.removeItem(name);
  return checked(reply).status === "applied" ? done : "Your earlier try had gone through, so it was not repeated.";
}

export function runNow(timer) {
  const content = [subject(timer), h("p", "It fires once, marked as manual. Its schedule stays as it is.")];
  return ask({ title: "Run this timer now?", content, verb: "Run timer", send: (signed) => trigger({ id: timer.id }, signed, "Triggered.") });
}

export function backfill(timer) {
  const zone = shownZone(zoneOf(timer));
  const outlook = slot();
  const [from, to] = [0, 1].map(() => h("input", { type: "datetime-local", required: true, max: "9000-01-01T00:00", oninput: look }));
  let previewed, looks = 0;

  async function look() {
    const turn = ++looks;
    previewed = null;
    outlook.show("", () => empty("The times that would fire appear here."));
    if (!from.validity.valid || !to.validity.valid) return;
    const span = { id: timer.id, from: instant(from.value, zone), to: instant(to.value, zone) };
    const { times, message } = await rehearse({ type: "trigger", ...span }).then(checked).catch((error) => error);
    if (turn !== looks) return;
    if (!times?.length) return outlook.show(message, () => h("p.error", message ?? "The schedule has no time in this span."));
    previewed = { span, count: times.length };
    outlook.show(times, () => drawTimes(times, zoneOf(timer)));
  }

  function send(signed) {
    if (!previewed) throw new Error("Choose a span that has times, and look them over first.");
    return trigger(previewed.span, signed, `Triggered for ${counted(previewed.count, "time")}.`);
  }

  look();
  outlook.ariaLive = "polite";
  const content = [
    subject(timer),
    h("p", "It fires once for each time of its schedule in the span, in order, even those that have fired before."),
    h("div.fields", labelled(`From (${zone})`, from), labelled(`To (${zone})`, to)),
    outlook,
  ];
  return ask({ title: "Backfill this timer?", content, verb: "Fire these", send });
}

function drawTimes(times, zone) {
  const hidden = times.length - 2 * ENDS;
  const list = hidden > 1 ? [timeList(times.slice(0, ENDS), zone), h("p.note", `and ${number(hidden)} more, then`), timeList(times.slice(-ENDS), zone)] : timeList(times, zone);
  return [h("b", counted(times.length, "fire")), list];
}
