// The editor's fields: where each goes in a command, and how it turns JSON text into what is
// typed (`show`, which is also given the schedule's zone) and back (`read`, which throws on bad input).

import { duration } from "../lib/format.js";
import { typedTime } from "../lib/time.js";

const QUOTED = /^"(?:[^"\\]|\\.)*"$/;

const lines = (typed) => typed.split("\n").filter((line) => line.trim());
const commas = (typed) => typed.split(",").map((item) => item.trim()).filter(Boolean);

const text = { show: (raw) => JSON.parse(raw), read: JSON.stringify, keepsSpace: true };
const word = { show: text.show, read: (typed) => JSON.stringify(typed.trim()) };
/** The scheduler takes a zero for a field that was left out, because Go sends those. */
const aboveZero = (form) => ({
  ...form,
  read(typed) {
    if (/0/.test(typed) && !/[1-9]/.test(typed)) throw new Error("should be more than 0");
    return form.read(typed);
  },
});
// What is not a number goes as a string, for the server to say why that is wrong.
const count = aboveZero({ show: String, read: (typed) => (/^\s*\d+(\.\d+)?\s*$/.test(typed) ? String(+typed) : word.read(typed)) });
const time = { zoned: true, show: (raw, zone) => typedTime(JSON.parse(raw), zone), read: (typed) => (/^\s*[1-9]\d*\s*$/.test(typed) ? typed : word.read(typed)) };
const endTime = { ...time, show: (raw, zone) => time.show(raw, zone).replace(/ 23:59:59\.999$/, "") };
const span = { ...word, show: (raw) => (raw[0] === '"' ? JSON.parse(raw) : duration(+raw)) };
const list = { show: (raw) => [JSON.parse(raw)].flat().join(", "), read: (typed) => JSON.stringify(commas(typed)) };
const days = { show: (raw) => list.show(raw) || "none", read: (typed) => list.read(typed.replace(/^\s*none\s*$/i, "")) };
const flag = { control: "checkbox", show: (raw) => (raw === "false" ? "" : "on"), read: () => "true" };
const choice = (...options) => ({ ...word, control: "select", options });
const area = { control: "textarea", wide: true };
const json = {
  ...area,
  show: String,
  read(typed) {
    JSON.parse(typed); // Only as a check: the text itself is sent.
    return typed.trim();
  },
};
// An argument that a bare line cannot hold is written as a JSON string.
const args = {
  ...area,
  show: (raw) => JSON.parse(raw).map((arg) => (/^\s*$|^"|[\r\n]/.test(arg) ? JSON.stringify(arg) : arg)).join("\n"),
  read: (typed) => JSON.stringify(typed.replace(/\n+$/, "").split("\n").map((line) => (QUOTED.test(line) ? JSON.parse(line) : line))),
};
/** Lines of a name, `mark` and a value. Space around a header's value means nothing; in a variable's it does. */
const pairs = (mark, form) => ({
  ...area,
  show: (raw) => Object.entries(JSON.parse(raw)).map((pair) => pair.join(mark === ":" ? ": " : mark)).join("\n"),
  read(typed) {
    const found = lines(typed).map((line) => line.split(mark)).map(([name, ...value]) => {
      if (!name.trim() || !value.length) throw new Error(`write each line as ${form}`);
      return [name.trim(), mark === ":" ? value.join(mark).trim() : value.join(mark)];
    });
    if (new Set(found.map(([name]) => name)).size < found.length) throw new Error("give each name once");
    return JSON.stringify(Object.fromEntries(found));
  },
});

/** The objects whose members have fields of their own. */
export const NESTED = ["schedule", "action", "schedule.business_days", "schedule.window", "action.retry", "action.limit", "action.node"];

export const KINDS = { after: "After a delay", at: "At a time", every: "Every interval", cron: "Cron", rrule: "Rule" };
export const TYPES = { publish: "Publish", http: "HTTP", script: "Script", call: "Function", other: "Other" };
export const PAYLOADS = { message: "JSON", text: "Text", base64: "Base64" };

export const payloadsOf = (type) => PAYLOAD.filter((field) => field.if.type.includes(type)).map((field) => field.if.payload[0]);

// `if` says when a field applies: the values that the choices {kind, type, payload}, or other fields, must have.
// `true` stands for any.
const kind = (...kinds) => ({ kind: kinds });
const type = (...types) => ({ type: types });
const payload = (name, ...types) => ({ payload: [name], type: types });
const repeats = kind("every", "cron", "rrule");
const rolls = kind("after", "at", "cron", "rrule");
const work = type("http", "script", "call");
const business = { "schedule.business_days": true };

export const IDENTITY = [
  { path: "id", label: "Id", example: "order-42:expire", hint: "Leave it empty to have one made.", ...word },
  { path: "tags", label: "Tags", example: "billing, customer-7", hint: "Separated by commas.", ...list },
  { path: "note", label: "Note", example: "What it is for, and whom to ask", prose: true, ...word, ...area },
];

export const SCHEDULE = [
  { path: "schedule.after", label: "Delay", example: "15m", required: true, if: kind("after"), ...span },
  { path: "schedule.max_wait", label: "Longest wait", example: "No limit", hint: "Starting it again moves its time, but not past this long after the first start.", if: kind("after"), ...aboveZero(span) },
  { path: "schedule.at", label: "Time", example: "2030-03-01 09:00", required: true, if: kind("at"), ...time },
  { path: "schedule.every", label: "Interval", example: "1h30m", required: true, if: kind("every"), ...aboveZero(span) },
  { path: "schedule.cron", label: "Expression", example: "0 9 * * mon-fri", hint: "minute hour day month weekday", required: true, if: kind("cron"), ...word },
  { path: "schedule.rrule", label: "Rule", example: "FREQ=WEEKLY;INTERVAL=2;BYDAY=TU", hint: "Build it above, or paste RFC 5545 lines.", required: true, if: kind("rrule"), ...word, ...area },
  { path: "schedule.start_at", label: "Not before", example: "2030-01-01 00:00", if: repeats, ...time },
  { path: "schedule.timezone", label: "Time zone", example: "UTC", fallback: "UTC", suggest: Intl.supportedValuesOf("timeZone"), ...word },
];

export const MORE_SCHEDULE = [
  { path: "schedule.end_at", label: "Not after", example: "2030-12-31", hint: "A date alone means all of that day.", if: repeats, ...endTime },
  { path: "schedule.max_runs", label: "Most runs", example: "No limit", if: repeats, ...count },
  { path: "schedule.jitter", label: "Jitter", example: "None", ...span },
  { path: "schedule.misfire", label: "Missed times", ...choice(["", "Fire once for all"], ["all", "Fire each"], ["skip", "Skip"]) },
  { path: "schedule.grace", label: "Grace", example: "1m", if: { "schedule.misfire": ["skip"] }, ...aboveZero(span) },
  { path: "schedule.short_months", label: "A day that a month lacks", if: kind("cron", "rrule"), ...choice(["", "Skip the month"], ["last", "Use its last day"]) },
  { path: "schedule.window.hours", label: "Only in these hours", example: "08:00-21:00", ...word },
  { path: "schedule.window.roll", label: "Outside those hours", if: { "schedule.window.hours": true, ...rolls }, ...choice(["", "Wait for them to begin"], ["skip", "Skip"]) },
  { path: "schedule.business_days", label: "Only on business days", wide: true, ...flag },
  { path: "schedule.business_days.roll", label: "On a closed day", if: { ...business, ...rolls }, ...choice(["", "Next open day"], ["previous", "Previous open day"], ["skip", "Skip"]) },
  { path: "schedule.business_days.weekend", label: "Weekend", example: "sat, sun", if: business, ...days },
  { path: "schedule.business_days.holidays", label: "Holidays", example: "US, DE-BY or NYSE", if: business, ...list },
  { path: "schedule.business_days.closed", label: "Other closed days", example: "2030-12-24, 2030-12-31", if: business, ...days },
  { path: "schedule.business_days.open", label: "Other open days", example: "2030-12-21", if: business, ...days },
];

export const ACTION = [
  { path: "action.topic", label: "Topic", example: "orders", required: true, if: type("publish"), ...word },
  { path: "action.url", label: "URL", example: "https://example.com/hooks/expire", required: true, secret: true, if: type("http"), ...word },
  { path: "action.method", label: "Method", if: type("http"), ...choice(["", "POST with a body, else GET"], ...["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"].map((m) => [m, m])) },
  { path: "action.headers", label: "Headers", example: "Authorization: Bearer …", hint: "One on each line. *** keeps the stored value.", secret: true, if: type("http"), ...pairs(":", "Name: value") },
  { path: "action.name", label: "Name", example: "cleanup", required: true, if: type("script", "call"), ...word },
  { path: "action.args", label: "Arguments", hint: 'One on each line. "" is an empty one.', if: type("script"), ...args },
  { path: "action", label: "Action as JSON", example: '{"type": "…"}', required: true, secret: true, if: type("other"), ...json },
];

export const PAYLOAD = [
  { path: "action.message", label: "Message", example: '{"expire": 42}', if: payload("message", "publish", "http", "script", "call"), ...json },
  { path: "action.text", label: "Text", if: payload("text", "publish", "http"), ...text, ...area },
  { path: "action.base64", label: "Base64", if: payload("base64", "publish"), ...word, ...area },
];

export const MORE_ACTION = [
  { path: "action.meta_path", label: "Write the fire's facts at", example: "data.timer", if: payload("message", "publish", "http"), ...word },
  { path: "notify", label: "Topic for events", example: "None", ...word },
  { path: "action.cwd", label: "Working directory", if: type("script"), ...word },
  { path: "action.env", label: "Environment", example: "NAME=value", hint: "One on each line. *** keeps the stored value.", secret: true, if: type("script"), ...pairs("=", "NAME=value") },
  { path: "action.timeout", label: "Timeout", example: "30s for HTTP, else 1h", if: work, ...aboveZero(span) },
  { path: "action.overlap", label: "If the last run is still open", if: work, ...choice(["", "Default"], ["skip", "Skip"], ["queue", "Queue"], ["allow", "Run anyway"], ["replace", "Stop it, and run"]) },
  { path: "action.retry.attempts", label: "Attempts", example: "For 3 days with HTTP, else 1", if: work, ...count },
  { path: "action.retry.delay", label: "First retry after", example: "1s", if: work, ...span },
  { path: "action.retry.factor", label: "Backoff factor", example: "2", if: work, ...count },
  { path: "action.retry.max_delay", label: "Longest retry delay", example: "1h", if: work, ...span },
  { path: "action.limit.rate", label: "Rate limit", example: "5/s or 100/15m", if: work, ...word },
  { path: "action.limit.concurrency", label: "Most runs at once", example: "No limit", if: work, ...count },
  { path: "action.limit.key", label: "Share the limits under", example: "The target", if: work, ...word },
  { path: "action.node.role", label: "Node role", example: "Any", if: work, ...word },
  { path: "action.node.all", label: "Run on every such node", wide: true, if: work, ...flag },
];

export const PAUSED = { path: "paused", label: "Start paused", wide: true, ...flag };
