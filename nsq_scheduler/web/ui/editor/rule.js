// Builds the common recurrence rules from controls. The rule's text stays the only thing that is sent.

import { h, labelled } from "../lib/dom.js";
import { wallTime } from "../lib/time.js";

const [RULE, START, ZONE] = ["schedule.rrule", "schedule.start_at", "schedule.timezone"];
const [BUSINESS, ROLL] = ["schedule.business_days", "schedule.business_days.roll"];
const STARTER = "FREQ=WEEKLY;BYDAY=MO;BYHOUR=9;BYMINUTE=0";
const UNITS = { DAILY: "days", WEEKLY: "weeks", MONTHLY: "months", YEARLY: "years" };
const DAYS = { MO: "Monday", TU: "Tuesday", WE: "Wednesday", TH: "Thursday", FR: "Friday", SA: "Saturday", SU: "Sunday" };
const MONTHS = Array.from({ length: 12 }, (_, n) => [n + 1, new Date(2000, n).toLocaleString("en", { month: "long" })]);
const MONTH_DAYS = [...Array.from({ length: 31 }, (_, n) => [n + 1, n + 1]), [-1, "Last"]];
const PLACES = [["", "A day of the month"], [1, "The first"], [2, "The second"], [3, "The third"], [4, "The fourth"], [-1, "The last"], ["first", "The first business day"], ["last", "The last business day"]];
/** A rule knows no holidays, so these are a day of the month that rolls to an open one. */
const BUSINESS_DAYS = { first: { day: "1", roll: "" }, last: { day: "-1", roll: "previous" } };

const select = (options) => h("select", options.map(([value, name]) => h("option", { value }, name)));
const partsOf = (rule) => new Map(rule.trim().toUpperCase().replace(/^RRULE:/, "").split(";").map((part) => part.split("=")));
const sameParts = (a, b) => a.size === b.size && [...a].every(([name, value]) => b.get(name) === value);

/** The fields that a pasted DTSTART takes the place of, if the rule has one. */
function fieldsOfStart(rule) {
  const [line, zone] = rule.match(/DTSTART(?:[^:]*;TZID="?([^;":]+)"?)?[^:]*:\s*\w*/i) ?? [];
  return line && { [START]: "", ...((zone || /z$/i.test(line)) && { [ZONE]: zone ?? "UTC" }) };
}

/** Its `update` is called with whatever was last typed in. */
export function ruleBuilder(form) {
  const interval = h("input", { inputmode: "numeric", value: 1 });
  const [unit, month, place, monthDay, weekday] = [Object.entries(UNITS), MONTHS, PLACES, MONTH_DAYS, Object.entries(DAYS)].map(select);
  const time = h("input", { type: "time" });
  const boxes = Object.keys(DAYS).map((value) => h("input", { type: "checkbox", value, "aria-label": DAYS[value] }));
  const inMonth = () => unit.value === "MONTHLY" || unit.value === "YEARLY";
  const businessDay = () => inMonth() && BUSINESS_DAYS[place.value];
  const isOnWeekday = () => inMonth() && place.value && !businessDay();
  const rows = [
    [labelled("Every", interval)],
    [labelled("Unit", unit)],
    [labelled("Time of day", time)],
    [labelled("In", month), () => unit.value === "YEARLY"],
    [labelled("On", place), inMonth],
    [labelled("Day", monthDay), () => inMonth() && !place.value],
    [labelled("Weekday", weekday), isOnWeekday],
    [h("div.tabs.wide", { role: "group", "aria-label": "Weekdays" }, boxes.map((box) => h("label", box, DAYS[box.value].slice(0, 3)))), () => unit.value === "WEEKLY"],
  ];
  const controls = h("fieldset.fields.builder", { "aria-label": "Rule builder" }, rows.map(([row]) => row));
  const beyond = h("p.note", { hidden: true }, "The builder cannot express this rule. Clear the rule to use the builder again.");

  const element = h("div", controls, beyond);
  /** What was filled in for the rule's sake, as [path, value, the value before]. */
  let supplied = [];

  function write() {
    const [hour, minute] = time.value ? time.value.split(":").map((digits) => String(+digits)) : [];
    const parts = {
      FREQ: unit.value,
      // Anything but a number above 0 is written too, for the scheduler to refuse.
      INTERVAL: interval.value.trim() !== "1" && (interval.value.trim() || "0"),
      BYMONTH: unit.value === "YEARLY" && month.value,
      BYMONTHDAY: businessDay()?.day ?? (inMonth() && !place.value && monthDay.value),
      BYDAY: unit.value === "WEEKLY" ? boxes.filter((box) => box.checked).map((box) => box.value).join() : isOnWeekday() && place.value + weekday.value,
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
    const [business] = Object.entries(BUSINESS_DAYS).find(([, { day, roll }]) => form.typed(BUSINESS) && form.typed(ROLL) === roll && parts.get("BYMONTHDAY") === day) ?? [];
    [monthDay.value, place.value, weekday.value] = [parts.get("BYMONTHDAY") ?? 1, business ?? nth, day];
    const clock = ["BYHOUR", "BYMINUTE"].map((name) => parts.get(name)?.padStart(2, "0")).join(":");
    time.value = /^\d\d:\d\d$/.test(clock) ? clock : "";
    for (const box of boxes) box.checked = parts.get("BYDAY")?.split(",").includes(box.value);
    return sameParts(parts, partsOf(write()));
  }

  /** The values that the rule needs in other fields. */
  function needs() {
    if (controls.hidden) return fieldsOfStart(form.typed(RULE)) ?? {};
    // "Every second week" has to count from somewhere, and so does a rule that names no day.
    const needsStart = interval.value > 1 || (unit.value === "WEEKLY" && !boxes.some((box) => box.checked));
    const today = wallTime(Date.now(), form.typed(ZONE).trim() || "UTC").slice(0, 10);
    return {
      ...(needsStart && !form.typed(START) && { [START]: `${today} 00:00` }),
      ...(businessDay() && { [BUSINESS]: "on", [ROLL]: businessDay().roll }),
    };
  }

  /** Takes back what was filled in before, unless it has been typed over, and fills in what is needed now. */
  function supply() {
    for (const [path, value, before] of supplied) if (form.typed(path) === value) form.type(path, before);
    supplied = Object.entries(element.hidden ? {} : needs()).map(([path, value]) => [path, value, form.typed(path)]);
    for (const [path, value] of supplied) {
      form.type(path, value);
      form.reveal(path);
    }
  }

  function update(target) {
    element.hidden = form.chosen.kind !== "rrule";
    const [isBuilt, isChosen] = [controls.contains(target ?? null), target?.name === "kind"];
    if (isBuilt) form.type(RULE, write());
    else if (!element.hidden && !(isChosen && form.typed(RULE) === write() && !controls.hidden)) {
      if (isChosen && !form.typed(RULE)) form.type(RULE, STARTER);
      controls.hidden = !read(form.typed(RULE).trim() || STARTER);
      beyond.hidden = !controls.hidden;
    }
    if (isBuilt || isChosen || target?.id === `field-${RULE}`) supply();
    for (const [row, applies] of rows) row.hidden = applies && !applies();
  }

  return { element, update };
}
