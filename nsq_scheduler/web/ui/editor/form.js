// Turns fields into controls, and controls into a command. What was not touched goes back as
// the very text that came from the server.

import { h } from "../lib/dom.js";
import { members } from "../lib/json.js";
import { NESTED } from "./fields.js";

export const REQUIRED = "this field is required";
/** Each masked secret in a field, with the name before it. */
const MASKED = /[^\n&?]*\*\*\*/g;

export const isWithin = (path, outer) => !outer || `${path}.`.startsWith(`${outer}.`);

export class Form {
  #controls = new Map();
  /** For faults of a part as a whole, such as "schedule", or "" for the whole command. */
  #general = new Map();

  /** `text` is a timer as the API gives it. `chosen` is the editor's {kind, type, payload}. */
  constructor(text, chosen) {
    this.stored = new Map([["schedule.timezone", '"UTC"'], ...flatten("", text)]);
    this.chosen = chosen;
  }

  draw(fields) {
    return h("div.fields", fields.map((field) => this.#draw(field)));
  }

  /** Whether any of these fields came with a value. */
  has(fields) {
    return fields.some(({ path }) => this.stored.has(path));
  }

  generalError(part) {
    this.#general.set(part, h("p.error", { role: "alert", tabindex: -1 }));
    return this.#general.get(part);
  }

  typed(path) {
    return this.#controls.get(path).typed();
  }

  type(path, value) {
    this.#controls.get(path).type(value);
  }

  /** Opens the options among which a field is. */
  reveal(path) {
    this.#controls.get(path).row.closest("details")?.setAttribute("open", "");
  }

  /** Shows only the fields that apply. */
  update() {
    for (const { field, row } of this.#controls.values()) row.hidden = this.#unmet(field).length > 0;
  }

  /** Takes the edits of an earlier form, and the choices without which they would not be sent. */
  takeEdits(earlier) {
    const edits = [...earlier.edits()].filter(([path]) => this.#controls.has(path) && !this.#controls.get(path).field.fixed);
    for (const [path, typed] of edits) this.type(path, typed);
    this.update();
    for (const [path] of edits) {
      const { field, row } = earlier.#controls.get(path);
      for (const name of row.hidden ? [] : this.#unmet(field)) {
        if (name in this.chosen) this.chosen[name] = earlier.chosen[name];
        else this.type(name, earlier.typed(name));
      }
    }
    // The fields that those choices bring back have no stored value any more.
    for (const [path, { field, row }] of this.#controls) if (row.hidden && !this.#unmet(field).length) this.type(path, earlier.typed(path));
  }

  isEdited(part) {
    return this.#under(part).some((control) => control.typed() !== control.initial);
  }

  /** What has been typed, by path. */
  edits() {
    return new Map([...this.#controls].filter(([, { typed, initial }]) => typed() !== initial).map(([path, { typed }]) => [path, typed()]));
  }

  /** The fields that someone else changed since an earlier form, or may have, since secrets are masked. `isLost` if saving undoes it. */
  changesSince(earlier) {
    return [...this.#controls].flatMap(([path, { field, row, typed, initial: now }]) => {
      const was = earlier.#controls.get(path)?.initial;
      if (was === undefined || (path === "action" && row.hidden)) return [];
      const mine = row.hidden ? "" : typed();
      const replacesSecret = field.secret && !row.hidden && (now.match(MASKED) ?? []).some((secret) => !mine.includes(secret));
      return was !== now || replacesSecret ? [{ label: field.label, was, now, isLost: Boolean(now || !row.hidden) && mine !== now }] : [];
    });
  }

  /**
   * One part of the command, as text or a Map for `objectText`. What cannot be read goes into `faults`,
   * and a field that is there already is left out.
   */
  read(part, faults) {
    const command = new Map();
    const rezoned = this.edits().has("schedule.timezone");
    for (const { field, typed, initial } of this.#under(part)) {
      // A time on screen is in the zone beside it, so it changes when that does.
      let raw = typed() === initial && !(field.zoned && rezoned) ? this.stored.get(field.path) : undefined;
      try {
        if (faults.some((fault) => this.#controlOf(fault.field)?.field === field)) raw = undefined;
        else if (!raw && (field.keepsSpace ? typed() : typed().trim())) raw = field.read(typed());
        else if (!raw && field.required) throw new Error(REQUIRED);
      } catch (error) {
        faults.push({ field: field.path, message: error.message });
      }
      raw ??= field.fallback && field.read(field.fallback);
      if (raw) place(command, field.path.split("."), raw);
    }
    return command.get(part);
  }

  /** Puts each fault beside its own field or, if it has none, under its part. A field shows its first. */
  blame(faults) {
    for (const { field: path, message } of faults) {
      const control = this.#controlOf(path);
      if (control) {
        const within = path.slice(control.field.path.length + 1).replace(/^\d+$/, "");
        control.error.textContent ||= within ? `${within}: ${message}` : message;
        control.input.ariaInvalid = "true";
        this.reveal(control.field.path);
      } else {
        const general = this.#general.get(path.split(".")[0]) ?? this.#general.get("");
        general.append(h("span", this.#general.has(path) ? message : `${path}: ${message}`));
      }
    }
  }

  /** Of a field and what holds it, of a part, or of everything. */
  clearErrors(path = "") {
    for (const { field, error, input } of this.#controls.values()) {
      if (field.path.startsWith(path)) [error.textContent, input.ariaInvalid] = ["", null];
    }
    for (const [part, general] of this.#general) if (!path || (part && path.startsWith(part))) general.replaceChildren();
  }

  #controlOf(path) {
    return [...this.#controls.values()].findLast(({ field, row }) => !row.hidden && isWithin(path, field.path));
  }

  /** The choices and fields whose values keep a field from applying. */
  #unmet(field) {
    const isMet = (values, value) => (values === true ? Boolean(value.trim()) : values.includes(value));
    return Object.keys(field.if ?? {}).filter((name) => !isMet(field.if[name], name in this.chosen ? this.chosen[name] : this.typed(name)));
  }

  #under(part) {
    return [...this.#controls.values()].filter(({ field, row }) => !row.hidden && field.path.split(".")[0] === part);
  }

  #draw(field) {
    const id = `field-${field.path}`;
    const input = makeInput(field, { id, disabled: field.fixed, "aria-describedby": `${id}-error` });
    const checkbox = field.control === "checkbox";
    const typed = () => (checkbox ? (input.checked ? "on" : "") : input.value);
    const type = (value) => Object.assign(input, checkbox ? { checked: Boolean(value) } : { value });
    const zone = JSON.parse(this.stored.get("schedule.timezone"));
    type(this.stored.has(field.path) ? field.show(this.stored.get(field.path), zone) : "");

    const label = h("label", { for: id }, field.label);
    const error = h("p.error", { id: `${id}-error`, "aria-live": "polite" });
    const row = h(
      `div.field${field.wide ? ".wide" : ""}${checkbox ? ".check" : ""}`,
      checkbox ? [input, label] : [label, input],
      field.suggest && h("datalist", { id: `${id}-list` }, field.suggest.map((value) => h("option", { value }))),
      error,
      field.hint && h("p.note", field.hint),
    );
    // Read back, not `value`: a control changes line breaks, and that is no edit.
    this.#controls.set(field.path, { field, row, input, error, typed, type, initial: typed() });
    return row;
  }
}

function makeInput({ control, options, example, suggest, prose }, attributes) {
  if (control === "select") return h("select", attributes, options.map(([value, name]) => h("option", { value }, name)));
  if (control === "checkbox") return h("input", { ...attributes, type: "checkbox" });
  if (prose) return h("textarea.prose", { ...attributes, placeholder: example });
  const typing = { placeholder: example, spellcheck: "false", autocomplete: "off", autocapitalize: "off" };
  return h(control ?? "input", { ...attributes, ...typing, list: suggest && `${attributes.id}-list` });
}

function* flatten(parent, text) {
  for (const [name, raw] of members(text)) {
    const path = parent + name;
    if (raw !== "null" || path === "action.message") yield [path, raw];
    if (NESTED.includes(path) && raw[0] === "{") yield* flatten(`${path}.`, raw);
  }
}

function place(map, [name, ...rest], raw) {
  if (!rest.length) {
    // The switch for business days is only a switch, until a field below it makes it an object.
    return map.set(name, name === "business_days" ? "true" : raw);
  }
  if (!(map.get(name) instanceof Map)) map.set(name, new Map());
  place(map.get(name), rest, raw);
}
