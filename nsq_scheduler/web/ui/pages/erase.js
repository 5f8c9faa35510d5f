// The dialogs that erase a timer, or all with a tag.

import { command, countTag } from "../lib/api.js";
import { dialog } from "../lib/dialog.js";
import { actionButton, h } from "../lib/dom.js";
import { counted, link, sum } from "../lib/format.js";
import { refresh } from "../lib/fresh.js";
import { session } from "../lib/session.js";
import { subjectOf } from "./commands.js";

const LOOK_EVERY_MS = 200;
const MOST_LOOKS = 50;

const effect = () => [
  h("p", "This cancels, and removes for good the payload, URL, headers, note, history and runs. Attempts under way are stopped."),
  h("p.note", "It cannot reach backups, the database's own logs, or messages that were published already."),
];

async function eraseTimer(timer) {
  const act = () => command({ type: "erase", id: timer.id }).then(() => "Erased.");
  if (await dialog({ title: "Erase this timer?", subject: subjectOf(timer), content: effect(), verb: "Erase timer", danger: true, act })) {
    location.assign(link("timers"));
  }
}

async function eraseTag(tag) {
  async function prepare() {
    const { timers, complete } = await countTag(tag);
    const total = sum(Object.values(timers));
    if (!total) throw new Error("No timer has this tag.");
    return { title: complete ? `Erase ${counted(total, "timer")}?` : "Erase all the timers with this tag?", details: h("p", "This goes by the tag alone, and takes timers in every state.") };
  }
  async function act() {
    await command({ type: "erase", tag });
    for (let looks = 0; looks < MOST_LOOKS; looks++) {
      if (!(await countTag(tag)).erasing) return "Erased.";
      await new Promise((resolve) => setTimeout(resolve, LOOK_EVERY_MS));
    }
    return "None of them will fire. Erasing goes on in the background.";
  }
  const subject = h("p.subject", h("span.id", tag));
  if (await dialog({ title: "Erase by tag?", subject, prepare, content: effect(), verb: "Erase them", danger: true, act })) await refresh();
}

const forAdmin = (label, act) => session.holder?.access === "admin" && actionButton("button.danger", label, act);

export const eraseButton = (timer) => forAdmin("Erase", () => eraseTimer(timer));
export const eraseByTagButton = (tag) => forAdmin("Erase by tag", () => eraseTag(tag));
