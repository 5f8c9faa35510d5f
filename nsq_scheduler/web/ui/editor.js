// Creates a timer, edits a live one, or starts a finished one again.

import { ApiError, command, nextTimes, preview, send, timerPath } from "./api.js";
import { card, empty, h, slot, toast } from "./dom.js";
import * as fields from "./fields.js";
import { Form } from "./form.js";
import { link, timeList } from "./format.js";
import { members, objectText } from "./json.js";
import { isLive } from "./timer.js";

const TYPING_PAUSE = 150;

export async function newPage() {
  await send("GET", "info"); // So that a token is asked for before anything is typed.
  const timezone = Intl.DateTimeFormat().resolvedOptions().timeZone;
  return editor("New timer", JSON.stringify({ schedule: { timezone }, action: { type: "publish" } }));
}

export async function editPage({ id = "" }) {
  const text = await send("GET", timerPath(id));
  return editor(isLive(JSON.parse(text)) ? "Edit timer" : "Start again", text);
}

/** Only a start sets tags, so this starts the timer as it now is, with its progress. */
async function retag(id, tags) {
  const text = await send("GET", timerPath(id));
  const { state, next_at, runs } = JSON.parse(text);
  if (!isLive({ state }) || !next_at) throw new ApiError(400, { field: "tags", message: "this timer has nothing left to fire" });
  const stored = members(text);
  await command("start", id, [
    ...["schedule", "action", "notify"].map((part) => [part, stored.get(part)]),
    ["tags", tags],
    ["paused", String(state === "paused")],
    ["restore", JSON.stringify({ next_at, runs })],
  ]);
}

function editor(title, text) {
  const timer = JSON.parse(text);
  const modifies = isLive(timer);
  const initial = {
    kind: Object.keys(fields.KINDS).find((kind) => kind in (timer.schedule ?? {})) ?? "cron",
    type: Object.keys(fields.TYPES).find((type) => type === timer.action?.type) ?? "other",
    payload: Object.keys(fields.PAYLOADS).find((name) => name in (timer.action ?? {})) ?? "message",
  };
  const chosen = { ...initial };
  const form = new Form(text, chosen);
  const [outlook, payloads, failure] = [slot("div.padded"), h("div"), h("p.error", { role: "alert" })];
  let typing, previews = 0;

  const scheduleEdited = () => chosen.kind !== initial.kind || form.isEdited("schedule");

  function choices(name, label, names, options = Object.keys(names)) {
    const radio = (value) => h("input", { type: "radio", name, value, checked: value === chosen[name] });
    return h("div.tabs", { role: "radiogroup", "aria-label": label }, options.map((value) => h("label", radio(value), names[value])));
  }

  function update({ target } = {}) {
    if (target?.type === "radio") chosen[target.name] = target.value;
    if (!target || target.name === "type") {
      const options = fields.payloadsOf(chosen.type);
      if (!options.includes(chosen.payload)) chosen.payload = options[0];
      payloads.replaceChildren(options.length > 1 ? choices("payload", "Payload", fields.PAYLOADS, options) : "");
    }
    form.update();
    form.clearErrors(target?.id.replace("field-", ""));
    clearTimeout(typing);
    typing = setTimeout(showOutlook, target ? TYPING_PAUSE : 0);
  }

  async function showOutlook() {
    const turn = ++previews;
    let schedule, found, fault;
    try {
      schedule = form.read("schedule");
      const running = timer.state === "scheduled" && !scheduleEdited();
      found = running ? { description: timer.description, next: await nextTimes(timer) } : await preview(objectText(schedule));
    } catch (error) {
      fault = error;
    }
    if (turn !== previews) return;
    if (found) {
      form.clearErrors("schedule");
      const zone = JSON.parse(schedule.get("timezone") ?? '"UTC"');
      outlook.show([found, zone], () => [h("p.lead", found.description), timeList(found.next, zone)]);
    } else {
      // A field that is still empty is no mistake yet.
      const words = !schedule || form.blame(fault) ? "The next five times appear here as you type." : fault.message;
      outlook.show(words, empty);
    }
  }

  function action() {
    const read = form.read("action");
    return chosen.type === "other" ? read : new Map([["type", JSON.stringify(chosen.type)], ...read]);
  }

  async function modify() {
    const parts = [];
    if (scheduleEdited()) parts.push(["schedule", form.read("schedule")]);
    const switched = chosen.type !== initial.type || (chosen.type !== "other" && chosen.payload !== initial.payload);
    if (switched || form.isEdited("action")) parts.push(["action", action()]);
    if (form.isEdited("notify")) parts.push(["notify", form.read("notify") ?? "null"]);
    if (parts.length) await command("modify", timer.id, parts);
    if (form.isEdited("tags")) await retag(timer.id, form.read("tags") ?? "[]");
    toast(parts.length || form.isEdited("tags") ? "Saved." : "Nothing was changed.");
    return timer.id;
  }

  async function start() {
    const parts = ["tags", "schedule", "notify", "paused"].map((part) => [part, form.read(part) ?? "null"]);
    const id = JSON.parse(form.read("id") ?? "null");
    const reply = await command("start", id, [...parts, ["action", action()], ["if_exists", '"keep"']]);
    if (reply.status !== "applied") {
      const taken = { field: "id", message: "a live timer has this id; edit that one, or choose another id" };
      const over = { field: "schedule", message: "this id has been through this schedule; change one of them" };
      throw new ApiError(400, reply.timer && isLive(reply.timer) ? taken : over);
    }
    toast("Started.");
    return reply.id;
  }

  async function submit(event) {
    event.preventDefault();
    if (save.ariaBusy) return;
    save.ariaBusy = "true";
    form.clearErrors();
    failure.textContent = "";
    try {
      location.hash = link("timer", { id: await (modifies ? modify() : start()) });
    } catch (error) {
      const input = form.blame(error);
      if (input) input.focus();
      else failure.textContent = [error.field, error.message].filter(Boolean).join(": ");
    }
    save.ariaBusy = null;
  }

  const more = (some) => h("details.options", { open: form.has(some) }, h("summary", "More options"), form.draw(some));
  const [id, tags] = fields.IDENTITY;
  const identity = [
    timer.id ? { ...id, fixed: true, hint: null } : id,
    timer.tags?.some((tag) => /,|^\s|\s$/.test(tag)) ? { ...tags, fixed: true, hint: "A list with commas cannot hold these tags; change them through the API." } : tags,
  ];
  const save = h("button.primary", modifies ? "Save changes" : "Start timer");
  const back = h("a.button", { href: timer.id ? link("timer", { id: timer.id }) : link("timers") }, "Discard");
  const element = h(
    "form.editor",
    { onsubmit: submit, oninput: update, novalidate: true },
    card("Timer", h("div.padded", form.draw(modifies ? identity : [...identity, fields.PAUSED]))),
    card("When", h("div.padded", choices("kind", "Kind of schedule", fields.KINDS), form.draw(fields.SCHEDULE), more(fields.MORE_SCHEDULE))),
    h("aside", { "aria-live": "polite" }, card("Preview", outlook)),
    card(
      "What",
      h("div.padded", choices("type", "Type of action", fields.TYPES), form.draw(fields.ACTION), payloads, form.draw(fields.PAYLOAD), more(fields.MORE_ACTION)),
    ),
    h("div.buttons", save, back, failure),
  );
  update();
  element.querySelector("input:enabled:not([type=radio])").autofocus = !timer.id;
  return { title, section: "timers", content: [h("div.heading", h("h1", title)), element] };
}
