// The dialogs that pause, resume and cancel a timer, and what all dialogs for commands share.

import { ApiError, command } from "../lib/api.js";
import { dialog } from "../lib/dialog.js";
import { h } from "../lib/dom.js";
import { refresh } from "../lib/fresh.js";
import { signature } from "../lib/session.js";
import { offerToStop } from "./bulk.js";

export const COMMANDS = {
  pause: { verb: "Pause", done: "Paused", effect: "Times that pass during a pause do not fire. Runs already made still go on." },
  resume: { verb: "Resume", done: "Resumed", effect: "A repeating timer goes on from its next time. A one-shot that fell due meanwhile fires now, or when its window opens." },
  cancel: { verb: "Cancel", done: "Cancelled", effect: "Nothing more will fire, and waiting runs and retries are dropped.", danger: true },
};

/** `send` is given the reason and the name. */
export async function ask({ content, send, ...rest }) {
  const { element, read } = signature();
  if (await dialog({ ...rest, content: [content, element], act: () => send(read()) })) await refresh();
}

export function checked(reply) {
  if (reply.status === "not_found") throw new ApiError(404, { message: `This timer is ${reply.timer?.state ?? "gone"}.` });
  return reply;
}

export const subjectOf = (timer) => h("p.subject", h("span.id", timer.id), h("span.note", timer.description));

export function commandById(type, timer) {
  const { verb, done, effect, danger } = COMMANDS[type];
  let stop;
  async function prepare() {
    stop = await offerToStop({ timer: timer.id });
    return { details: stop.element };
  }
  async function send(signed) {
    const reply = checked(await command({ type, id: timer.id, ...signed }));
    return (reply.status === "applied" ? `${done}.` : `It is ${reply.timer.state} already.`) + ((await stop?.follow()) ?? "");
  }
  return ask({ title: `${verb} this timer?`, subject: subjectOf(timer), prepare: type === "cancel" ? prepare : null, content: h("p", effect), verb: `${verb} timer`, danger, send });
}
