// Builds the common recurrence rules from controls. The rule's text stays the only thing that is sent.

import { h, labelled } from "../lib/dom.js";
import { typedTime } from "../lib/time.js";

const RULE = "schedule.rrule";
const UNITS = { DAILY: "days", WEEKLY: "weeks", MONTHLY: "months", YEARLY: "years" };
const DAYS = { MO: "Monday", TU: "Tuesday", WE: "Wednesday", TH: "Thursday", FR: "Friday", SA: "Saturday", SU: "Sunday" };
const MONTHS = Array.from({ length: 12 }, (_, n) => [n + 1, new Date(2000, n).toLocaleString("en", { month: "long" })]);
const MONTH_DAYS = [...Array.from({ length: 31 }, (_, n) => [n + 1, n + 1]), [-1, "Last"]];
const PLACES = [["", "A day of the month"], [1, "The first"], [2, "The second"], [3, "The third"], [4, "The fourth"], [-1, "The last"]];

const select = (options) => h("select", options.map(([value, name]) => h("option", { value }, name)));
const partsOf = (rule) => new Map(rule.trim().toUpperCase().replace(/^RRULE:/, "").split(";").map((part) => part.split("=")));
const sameParts = (a, b) => a.size === b.size && [...a].every(([name, value]) => b.get(name) === value);

/** Its `update` is called with whatever was last typed in. */
export function ruleBuilder(form) {
  const interval = h("input", { type: "number", min: 1, value: 1 });
  const [unit, month, place, monthDay, weekday] = [Object.entries(UNITS), MONTHS, PLACES, MONTH_DAYS, Object.entries(DAYS)].map(select);
  const time = h("input", { type: "time" });
  const boxes = Object.keys(DAYS).map((value) => h("input", { type: "checkbox", value, "aria-label": DAYS[value] }));
  const inMonth = () => unit.value === "MONTHLY" || unit.value === "YEARLY";
  const rows = [
    [labelled("Every", interval)],
    [labelled("Unit", unit)],
    [labelled("Time of day", time)],
    [labelled("In", month), () => unit.value === "YEARLY"],
    [labelled("On", place), inMonth],
    [labelled("Day", monthDay), () => inMonth() && !place.value],
    [labelled("Weekday", weekday), () => inMonth() && place.value],
    [h("div.tabs.wide", { role: "group", "aria-label": "Weekdays" }, boxes.map((box) => h("label", box, DAYS[box.value].slice(0, 3)))), () => unit.value === "WEEKLY"],
  ];
  const controls = h("fieldset.fields.builder", { "aria-label": "Rule builder" }, rows.map(([row]) => row));
  const beyond = h("p.note", "The builder cannot express this rule. Clear the rule to use the builder again.");

  function write() {
    const [hour, minute] = time.value ? time.value.split(":").map((digits) => String(+digits)) : [];
    const parts = {
      FREQ: unit.value,
      INTERVAL: interval.value > 1 && interval.value,
      BYMONTH: unit.value === "YEARLY" && month.value,
      BYMONTHDAY: inMonth() && !place.value && monthDay.value,
      BYDAY: unit.value === "WEEKLY" ? boxes.filter((box) => box.checked).map((box) => box.value).join() : inMonth() && place.value && place.value + weekday.value,
      BYHOUR: hour,
      BYMINUTE: minute,
    };
    return Object.entries(parts).filter(([, value]) => value).map((part) => part.join("=")).join(";");
  }

  /** Sets the controls, and tells whether they say all that the rule does. */
  function read(rule) {
    const parts = partsOf(rule);
    if (parts.get("INTERVAL") === "1") parts.delete("INTERVAL");
    const [, nth = "", day = "MO"] = parts.get("BYDAY")?.match(/^(-?\d)(\w\w)$/) ?? [];
    [unit.value, interval.value, month.value] = [parts.get("FREQ"), parts.get("INTERVAL") ?? 1, parts.get("BYMONTH") ?? 1];
    [monthDay.value, place.value, weekday.value] = [parts.get("BYMONTHDAY") ?? 1, nth, day];
    const clock = ["BYHOUR", "BYMINUTE"].map((name) => parts.get(name)?.padStart(2, "0")).join(":");
    time.value = /^\d\d:\d\d$/.test(clock) ? clock : "";
    for (const box of boxes) box.checked = parts.get("BYDAY")?.split(",").includes(box.value);
    return sameParts(parts, partsOf(write()));
  }

  function update(target) {
    const starter = "FREQ=WEEKLY;BYDAY=MO;BYHOUR=9;BYMINUTE=0";
    if (controls.contains(target ?? null)) {
      form.type(RULE, write());
      // "Every second week" has to count from somewhere, and so does a rule that names no day.
      const needsStart = interval.value > 1 || (unit.value === "WEEKLY" && !boxes.some((box) => box.checked));
      const today = typedTime(Date.now(), form.typed("schedule.timezone").trim()).slice(0, 10);
      if (needsStart && !form.typed("schedule.start_at")) form.type("schedule.start_at", `${today} 00:00${form.typed("schedule.timezone").trim() ? "" : " UTC"}`);
    } else {
      if (target?.name === "kind" && !form.typed(RULE)) form.type(RULE, starter);
      controls.hidden = !read(form.typed(RULE).trim() || starter);
      beyond.hidden = !controls.hidden;
    }
    for (const [row, applies] of rows) row.hidden = applies && !applies();
  }

  return { element: h("div", controls, beyond), update };
}
