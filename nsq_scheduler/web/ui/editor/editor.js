// Creates a timer, edits one, or starts a finished one again.

import { rehearse, timerText } from "../lib/api.js";
import { dialog, DOUBT } from "../lib/dialog.js";
import { card, empty, h, slot, table, toast } from "../lib/dom.js";
import { link } from "../lib/format.js";
import { session, signature } from "../lib/session.js";
import { BROWSER_ZONE, timeText, zoneOf } from "../lib/time.js";
import { isEditable, isLive } from "../lib/timers.js";
import * as fields from "./fields.js";
import { Form, REQUIRED } from "./form.js";
import { drawNoOutlook, drawOutlook, foreseeChange, foreseeStart } from "./outlook.js";
import { ruleBuilder } from "./rule.js";
import { allFaults, saver } from "./saving.js";

const TYPING_PAUSE_MS = 150;
const BLANK = JSON.stringify({ schedule: { timezone: BROWSER_ZONE }, action: { type: "publish" } });

export const newPage = async ({ id }) => page(id ? await timerText(id) : BLANK, isLive);

export const editPage = async ({ id = "" }) => page(await timerText(id), isEditable);

/** `modifies(timer)` tells whether saving changes the timer, or starts it. */
function page(text, modifies) {
  if (session.holder.access === "read") return { title: "Read only", section: "timers", content: [h("h1", "Read only"), empty("Your token may look, but not change timers.")] };
  const frame = h("div.stack");
  const signed = signature();
  let shown;

  /** After a conflict the form is made anew from the timer as it now is, and given the typing of the old. */
  function open(text, earlier) {
    shown = editor(text, modifies(JSON.parse(text)), signed, earlier, open);
    frame.replaceChildren(...shown.content);
    frame.querySelector(".conflict")?.focus();
  }

  open(text);
  return { title: shown.title, section: "timers", content: [frame], isUnsaved: () => shown.isUnsaved() };
}

function editor(text, modifies, signed, earlier, onConflict) {
  const timer = JSON.parse(text);
  const initial = {
    kind: Object.keys(fields.KINDS).find((kind) => kind in (timer.schedule ?? {})) ?? "cron",
    type: Object.keys(fields.TYPES).find((type) => type === timer.action?.type) ?? "other",
    payload: Object.keys(fields.PAYLOADS).find((name) => name in (timer.action ?? {})) ?? "message",
  };
  const chosen = { ...initial, ...earlier?.switched };
  const form = new Form(text, chosen);
  const [outlook, payloads, builder, send] = [slot("div.padded"), h("div"), ruleBuilder(form), saver(timer)];
  let typing, previews = 0, saved = false;

  const switched = () => Object.fromEntries(Object.entries(chosen).filter(([name, value]) => value && value !== initial[name]));
  const isEdited = (part) => form.isEdited(part) || Boolean({ schedule: switched().kind, action: switched().type ?? switched().payload }[part]);
  const isUnsaved = () => !saved && (form.edits().size > 0 || isEdited("schedule") || isEdited("action"));
  /** A failed one-shot has had its time, so only a start can give it another. */
  const starts = () => !modifies || (timer.state === "failed" && isEdited("schedule"));

  function choices(name, label, names, options = Object.keys(names)) {
    const radio = (value) => h("input", { type: "radio", name, value });
    return h("div.tabs", { role: "radiogroup", "aria-label": label }, options.map((value) => h("label", radio(value), names[value])));
  }

  function update({ target } = {}) {
    if (target?.type === "radio") chosen[target.name] = target.value;
    if (!target || target.name === "type") {
      const options = fields.payloadsOf(chosen.type);
      if (!options.includes(chosen.payload)) chosen.payload = options[0];
      payloads.replaceChildren(options.length > 1 ? choices("payload", "Payload", fields.PAYLOADS, options) : "");
    }
    for (const radio of element.querySelectorAll("[type=radio]")) radio.checked = radio.value === chosen[radio.name];
    builder.update(target);
    form.update();
    saveButton.textContent = !modifies ? "Start timer" : starts() ? "Save and start again" : "Save changes";
    const path = target?.id.replace("field-", "") || { kind: "schedule", type: "action", payload: "action" }[target?.name];
    if (path) form.clearErrors(path);
    if (target && !target.closest(".when")) return;
    previews++;
    outlook.ariaBusy = "true";
    clearTimeout(typing);
    typing = setTimeout(showOutlook, target ? TYPING_PAUSE_MS : 0);
  }

  function foresee(faults) {
    const schedule = form.read("schedule", faults);
    return starts() ? foreseeStart(schedule, !modifies && form.typed("paused")) : foreseeChange(timer, isEdited("schedule") && schedule);
  }

  async function showOutlook() {
    const asked = previews;
    const faults = [];
    form.read("schedule", faults);
    const isUnfinished = faults.some(({ message }) => message === REQUIRED);
    const found = faults.length ? null : await foresee(faults).catch((error) => error);
    const isWrong = !isUnfinished && (!found || found.status === 400);
    if (isWrong) await allFaults(faults, foresee);
    if (asked !== previews) return;
    outlook.ariaBusy = null;
    if (!isUnfinished) form.clearErrors("schedule");
    if (isWrong) form.blame(faults);
    if (found?.next) outlook.show(found, drawOutlook);
    else outlook.show(!isWrong && found?.message, drawNoOutlook);
  }

  /** The command's own fields, and its parts as JSON text. A modify has only the parts that were edited. */
  function read(faults) {
    const names = ["tags", "note", "schedule", "action", "notify"];
    const parts = (starts() ? [...names, "paused"] : names.filter(isEdited)).map((part) => {
      const value = form.read(part, faults);
      if (part === "action" && chosen.type !== "other") return [part, new Map([["type", JSON.stringify(chosen.type)], ...(value ?? [])])];
      return [part, value ?? (part === "tags" ? "[]" : "null")];
    });
    return [{ type: starts() ? "start" : "modify", id: JSON.parse(form.read("id", faults) ?? "null"), ...signed.read() }, parts];
  }

  /** Asks if the preview has a warning. It may not have been on screen, or not yet. */
  async function isMeant() {
    if (starts() ? chosen.kind !== "at" : !isEdited("schedule")) return true;
    const found = await foresee([]).catch((error) => {
      throw error.status === 400 ? error : new Error(`${error.message} Nothing was sent.`);
    });
    return !found.warning || dialog({ title: "Save this schedule?", content: drawOutlook(found), verb: "Save anyway", danger: true });
  }

  /** Resolves to the faults of the form, if it has any. */
  async function save() {
    const faults = [];
    const [command, parts] = read(faults);
    if (faults.length) return faults;
    if (!(await isMeant())) return [];
    const { stored, conflict } = parts.length ? await send(command, parts) : { stored: timer };
    if (conflict) {
      if (element.isConnected) onConflict(conflict, { timer, form, switched: switched() });
      else toast("Your change was not saved, because the timer had changed meanwhile.", true);
      return [];
    }
    saved = true;
    const next = isEdited("schedule") && stored.state === "scheduled" && stored.next_at ? ` Next: ${timeText(stored.next_at, zoneOf(stored))}` : "";
    toast(parts.length ? (starts() ? "Started." : "Saved.") + next : "Nothing was changed.");
    if (element.isConnected) location.hash = link("timer", { id: stored.id });
    return [];
  }

  async function submit(event) {
    event.preventDefault();
    if (element.inert) return;
    element.inert = true; // What was typed now would be neither sent nor kept.
    const faults = await save().catch((error) => {
      if (!element.isConnected) toast(`Your change may not have been saved. ${error.message}`, true);
      return error.status === 400 ? error.faults : [{ field: "", message: error.leavesDoubt ? `${error.message} ${DOUBT}` : error.message }];
    });
    if (faults[0]?.field) await allFaults(faults, (known) => rehearse(...read(known)));
    element.inert = saved;
    if (!faults.length) return;
    form.clearErrors();
    form.blame(faults);
    (element.querySelector("[aria-invalid], .card .error[tabindex]:not(:empty)") ?? saveButton).focus();
  }

  const more = (some) => h("details.options", { open: form.has(some) }, h("summary", "More options"), form.draw(some));
  const [id, tags, note] = fields.IDENTITY;
  const identity = [
    timer.id ? { ...id, fixed: true, hint: null } : id,
    timer.tags?.some((tag) => /,|^\s|\s$/.test(tag)) ? { ...tags, fixed: true, hint: "A list with commas cannot hold these tags; change them through the API." } : tags,
    note,
  ];
  const saveButton = h("button.primary");
  const discard = h("a.button", { href: timer.id ? link("timer", { id: timer.id }) : link("timers"), onclick: () => (saved = true) }, "Discard");
  const when = [choices("kind", "Kind of schedule", fields.KINDS), builder.element, form.draw(fields.SCHEDULE), form.generalError("schedule"), more(fields.MORE_SCHEDULE)];
  const what = [choices("type", "Type of action", fields.TYPES), form.draw(fields.ACTION), payloads, form.draw(fields.PAYLOAD), form.generalError("action"), more(fields.MORE_ACTION)];
  const element = h(
    "form.editor",
    { onsubmit: submit, oninput: update, novalidate: true },
    card("Timer", h("div.padded", form.draw(modifies ? identity : [...identity, fields.PAUSED]))),
    card("When", h("div.padded.when", when)),
    h("aside", { "aria-live": "polite" }, card("Preview", outlook)),
    card("What", h("div.padded", what)),
    card("For the history", h("div.padded", signed.element)),
    h("div.buttons", saveButton, discard, form.generalError("")),
  );
  if (earlier) form.takeEdits(earlier.form);
  update();
  element.querySelector("input:enabled:not([type=radio])").autofocus = !timer.id;
  const owned = timer.owner ? h("div.banner.warning", h("p", "This timer comes from the files of ", h("b", timer.owner), ". Their next apply undoes what you change here.")) : "";
  const title = modifies ? "Edit timer" : timer.id ? "Start again" : "New timer";
  return { title, isUnsaved, content: [h("div.heading", h("h1", title)), owned, earlier ? drawConflict(timer, modifies, form, earlier) : "", element] };
}

function drawConflict(timer, modifies, form, earlier) {
  const value = (text) => (text ? h("code", text) : h("span.note", "nothing"));
  const rows = form.changesSince(earlier.form).map(({ label, was, now, isLost }) => {
    const loss = was === now ? "A secret here may be new. Saving replaces it with yours." : "Saving replaces this with yours.";
    return [[label, isLost && h("p.error", loss)], value(was), value(now)];
  });
  if (timer.state !== earlier.timer.state) rows.unshift(["State", value(earlier.timer.state), value(timer.state)]);
  return h(
    "section.card.conflict",
    { role: "alert", tabindex: -1 },
    h("header", h("h2", "Not saved: this timer has changed since you opened it")),
    h(
      "div.padded",
      !earlier.timer.id && h("p", "Your earlier try had gone through after all."),
      !rows.length && h("p", "What changed cannot be seen here. It may be a secret."),
      h("p", "The form now has the timer's present values, and all that you typed. ", modifies ? "Look it over, and save again." : `The timer is ${timer.state}: starting it brings it back to life.`),
    ),
    earlier.timer.id && rows.length > 0 && table(["Field", "Was", "Is now"], rows),
  );
}
