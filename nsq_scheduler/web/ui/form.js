// Turns fields into controls, and controls into a command. What was not touched goes back as
// the very text that came from the server.

import { ApiError } from "./api.js";
import { h } from "./dom.js";
import { NESTED } from "./fields.js";
import { members } from "./json.js";

export class Form {
  #controls = new Map();

  /** `text` is a timer as the API gives it. `chosen` is the editor's {kind, type, payload}. */
  constructor(text, chosen) {
    this.stored = new Map(flatten("", text));
    this.chosen = chosen;
  }

  draw(fields) {
    return h("div.fields", fields.map((field) => this.#draw(field)));
  }

  /** Whether any of these fields came with a value. */
  has(fields) {
    return fields.some(({ path }) => this.stored.has(path));
  }

  /** Shows only the fields that apply. */
  update() {
    const typed = (path) => this.#controls.get(path).typed();
    for (const { field, row } of this.#controls.values()) row.hidden = !(field.if?.(this.chosen, typed) ?? true);
  }

  isEdited(part) {
    return this.#under(part).some((control) => control.typed() !== control.initial);
  }

  /** One part of the command, as text or a Map for `objectText`. Throws an ApiError. */
  read(part) {
    const command = new Map();
    for (const { field, typed, initial } of this.#under(part)) {
      let raw = typed() === initial ? this.stored.get(field.path) : undefined;
      try {
        if (!raw && (field.read === JSON.stringify ? typed() : typed().trim())) raw = field.read(typed());
        if (!raw && field.required) throw new Error("this field is required");
      } catch (error) {
        throw new ApiError(400, { field: field.path, message: error.message });
      }
      if (raw) place(command, field.path.split("."), raw);
    }
    return command.get(part);
  }

  /** Puts the error beside its field, or the nearest one, and returns that field's input. */
  blame({ field: path, message }) {
    const shown = [...this.#controls.values()].filter(({ row }) => !row.hidden);
    const control =
      shown.findLast(({ field }) => `${path}.`.startsWith(`${field.path}.`)) ??
      shown.find(({ field }) => field.path.startsWith(`${path}.`));
    if (!control) return null;
    control.error.textContent = message;
    control.input.ariaInvalid = "true";
    control.row.closest("details")?.setAttribute("open", "");
    return control.input;
  }

  clearErrors(part = "") {
    for (const { field, error, input } of this.#controls.values()) {
      if (field.path.startsWith(part)) [error.textContent, input.ariaInvalid] = ["", null];
    }
  }

  #under(part) {
    return [...this.#controls.values()].filter(({ field, row }) => !row.hidden && field.path.split(".")[0] === part);
  }

  #draw(field) {
    const id = `field-${field.path}`;
    const input = makeInput(field, { id, disabled: field.fixed, "aria-describedby": `${id}-error` });
    const checkbox = field.control === "checkbox";
    const value = this.stored.has(field.path) ? field.show(this.stored.get(field.path)) : "";
    if (checkbox) input.checked = Boolean(value);
    else input.value = value;
    const typed = () => (checkbox ? (input.checked ? "on" : "") : input.value);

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
    this.#controls.set(field.path, { field, row, input, error, typed, initial: typed() });
    return row;
  }
}

function makeInput({ control, options, example, suggest }, attributes) {
  if (control === "select") return h("select", attributes, options.map(([value, name]) => h("option", { value }, name)));
  if (control === "checkbox") return h("input", { ...attributes, type: "checkbox" });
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
    // The switch for business days is only the object that the fields below it fill.
    return map.set(name, name === "business_days" ? new Map() : raw);
  }
  if (!map.has(name)) map.set(name, new Map());
  place(map.get(name), rest, raw);
}
