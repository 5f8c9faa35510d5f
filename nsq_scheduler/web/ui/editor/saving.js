// Sends a form as one conditional command, so that sending it twice, or after someone else, does no harm.

import { ApiError, command, randomName, rehearse, timerText } from "../lib/api.js";
import { dialog } from "../lib/dialog.js";
import { h } from "../lib/dom.js";
import { objectText } from "../lib/json.js";
import { isLive } from "../lib/timers.js";
import { isWithin } from "./form.js";

/** What a form sets. Secrets in it are masked. */
const definition = ({ schedule, action, tags, note, notify }) => JSON.stringify([schedule, action, tags, note, notify]);

const refusal = (field, message) => new ApiError(400, { field, message });

/**
 * The scheduler checks a command in stages, and stops at the first that finds fault. So `check(faults)`,
 * which leaves out the fields that are known to be wrong, is repeated until it finds nothing new.
 */
export async function allFaults(faults, check) {
  for (;;) {
    const found = await check(faults).then(() => [], (error) => (error.status === 400 ? error.faults : []));
    // What it says of a part as a whole follows from what is missing there.
    const more = found.filter(({ field }) => !faults.some((known) => isWithin(known.field, field)));
    if (!more.length) return faults;
    faults.push(...more);
  }
}

function mayReplace({ id, state, description, error }) {
  const content = [
    h("p.subject", h("span.id", id), h("span.note", description)),
    error && h("p.error", error),
    h("p", "The new timer takes its id, and its place. A run of the old one that is retried will use the new action."),
  ];
  return dialog({ title: `Replace the ${state} timer that has this id?`, content, verb: "Replace it", danger: true });
}

/**
 * For a form that shows `timer`, which is empty if it is new. The function returned resolves to
 * {stored}, the timer once the change is made, or to {conflict}, its text as someone else has left it.
 */
export function saver(timer) {
  const madeId = randomName();
  /** By id, the last command whose reply was lost, without its reason and name. */
  const inDoubt = new Map();

  async function attempt(fields, parts, if_version) {
    try {
      return await command({ ...fields, if_version }, parts);
    } catch (error) {
      if (error.leavesDoubt) inDoubt.set(fields.id, objectText(new Map(parts)));
      throw error;
    }
  }

  /** Whether this very command was sent before, and the timer now is what it would make of it. */
  async function isOwnWork(now, fields, parts) {
    if (inDoubt.get(now.id) !== objectText(new Map(parts))) return false;
    // Nothing that can be seen has changed, so there is no telling whose change it was.
    if (fields.type === "modify" && definition(now) === definition(timer)) return false;
    return definition((await rehearse(fields, parts)).timer) === definition(now);
  }

  return async function save(fields, parts) {
    const id = timer.id ?? fields.id ?? madeId;
    fields = { ...fields, id };
    let reply = await attempt(fields, parts, timer.version ?? "none");
    if (reply.status === "conflict" && reply.timer) {
      if (await isOwnWork(reply.timer, fields, parts)) return { stored: reply.timer };
      if (!timer.id) {
        if (inDoubt.has(id)) return { conflict: await timerText(id) };
        if (isLive(reply.timer)) throw refusal("id", "a live timer has this id; edit that one, or choose another id");
        if (!(await mayReplace(reply.timer))) throw refusal("id", `a ${reply.timer.state} timer has this id`);
        reply = await attempt(fields, parts, reply.timer.version);
      }
    }
    if (reply.status === "conflict" || reply.status === "not_found") return { conflict: await timerText(id) };
    if (fields.type === "start" && reply.status !== "applied") {
      throw refusal("schedule", `this timer has been through this schedule already; change the schedule${timer.id ? "" : " or the id"}`);
    }
    return { stored: reply.timer };
  };
}
