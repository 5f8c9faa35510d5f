// Sends a form as one conditional command, so that sending it twice, or after someone else, does no harm.

import { ApiError, command, randomName, rehearse, timerText } from "../lib/api.js";
import { objectText } from "../lib/json.js";
import { isLive } from "../lib/timers.js";

/** What a form sets. Secrets in it are masked. */
const definition = ({ schedule, action, tags, note, notify }) => JSON.stringify([schedule, action, tags, note, notify]);

const refusal = (field, message) => new ApiError(400, { field, message });

/**
 * For a form that shows `timer`, which is empty if it is new. The function returned resolves to
 * {id} once the change is stored, or to {conflict}, the text of the timer as someone else has left it.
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
      if (await isOwnWork(reply.timer, fields, parts)) return { id };
      if (!timer.id) {
        if (inDoubt.has(id)) return { conflict: await timerText(id) };
        if (isLive(reply.timer)) throw refusal("id", "a live timer has this id; edit that one, or choose another id");
        reply = await attempt(fields, parts, reply.timer.version); // The id of a finished timer is free.
      }
    }
    if (reply.status === "conflict" || reply.status === "not_found") return { conflict: await timerText(id) };
    if (fields.type === "start" && reply.status !== "applied") {
      throw refusal("schedule", `this timer has been through this schedule already; change the schedule${timer.id ? "" : " or the id"}`);
    }
    return { id };
  };
}
