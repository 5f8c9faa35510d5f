// Retrying and dismissing many runs. A dry run selects them, and the dialog acts on that selection alone.

import { filled, post } from "../lib/api.js";
import { dialog } from "../lib/dialog.js";
import { actionButton, facts, h } from "../lib/dom.js";
import { counted, number } from "../lib/format.js";
import { refresh } from "../lib/fresh.js";

const STOPPED = "An attempt that is under way is stopped, as at its timeout.";
const NEVER_STARTED = { dismiss: "Dismiss", dismissal: "Dismissed runs never start." };

/** What can be done about runs in each state: the names of the buttons, and what a dismissal means. */
export const REMEDIES = {
  failed: { retry: "Retry", dismiss: "Dismiss", dismissal: "Dismissed runs are not delivered, and no longer count as failed." },
  retrying: { retry: "Try now", dismiss: "Dismiss", dismissal: `Dismissed runs are not tried again. ${STOPPED}` },
  waiting: NEVER_STARTED,
  queued: NEVER_STARTED,
  running: { dismiss: "Stop", dismissal: `${STOPPED} It is not tried again.` },
};

/** Resolves to {count, act}. `act()` resolves to how many of them it changed. */
export async function select(verb, filter) {
  const { count, selection } = await post(`api/runs/${verb}?dry_run=true`, filled(filter));
  return { count, act: async () => (await post(`api/runs/${verb}`, { selection })).count };
}

/** For all the runs that a filter matches. */
export function bulkButtons(filter, { suffix = "", isHeld = false } = {}) {
  const remedy = REMEDIES[filter.state];
  const button = (verb, label = remedy[verb].replace(/^\w+/, `$&${suffix}`)) =>
    actionButton("button.small", label, () => askAboutAll(verb, filter), `${verb} ${JSON.stringify(filter)}`);
  return remedy && h("div.buttons", remedy.retry && button("retry", isHeld ? "Lift hold" : undefined), button("dismiss"));
}

async function askAboutAll(verb, filter) {
  const remedy = REMEDIES[filter.state];
  const withObject = (object) => remedy[verb].replace(/^\w+/, `$& ${object}`);
  let selected;

  async function prepare() {
    selected = await select(verb, filter);
    if (!selected.count) throw new Error(verb === "retry" ? "No such run can be tried now. They have ended, are in an attempt, or their timers were cancelled." : "No such run is left.");
    return { title: `${withObject(counted(selected.count, "run"))}?`, verb: withObject(selected.count > 1 ? "them" : "it") };
  }

  async function act() {
    const count = await selected.act();
    const rest = count < selected.count ? ` The other ${number(selected.count - count)} had changed meanwhile.` : "";
    return `${counted(count, "run")} ${verb === "retry" ? "will be tried again" : "dismissed"}.${rest}`;
  }

  const { state, timer, target, path, error, prefix, tag } = filter;
  const subject = facts([["State", state === "waiting" ? "waiting or queued" : state], ["Timer", timer], ["Target", target], ["Path", path], ["Error", error], ["Id begins with", prefix], ["Tag", tag]]);
  const lifts = state === "retrying" && " If a Retry-After holds their target back, that hold ends for all its runs.";
  const content = h("p", verb === "dismiss" ? remedy.dismissal : ["Each is tried with its timer's present action, within that action's limit.", lifts]);
  if (await dialog({ title: `${withObject("runs")}?`, subject, prepare, content, verb: withObject("them"), danger: verb === "dismiss", act })) await refresh();
}

/** For a cancel: a checkbox if any of these runs is in an attempt, and what to do afterwards, which resolves to a sentence. */
export async function offerToStop(filter) {
  const { count, act } = await select("dismiss", { ...filter, state: "running" });
  const box = h("input", { type: "checkbox" });
  async function follow() {
    const stopped = box.checked ? await act() : 0;
    const left = (await select("dismiss", { ...filter, state: "running" })).count;
    return [stopped > 0 && ` ${counted(stopped, "run")} will be stopped.`, left > 0 && ` ${counted(left, "run")} ${left > 1 ? "are" : "is"} still running.`].filter(Boolean).join("");
  }
  return { element: count > 0 && h("label.field.check", box, `Also stop the ${count > 1 ? `${number(count)} runs that are` : "run that is"} running`), follow };
}
