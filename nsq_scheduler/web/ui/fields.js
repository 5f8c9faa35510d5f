// The editor's fields: where each goes in a command, and how it turns JSON text into what is
// typed (`show`) and back (`read`, which throws on bad input).

import { duration } from "./format.js";

const lines = (typed) => typed.split("\n").filter((line) => line.trim());
const commas = (typed) => typed.split(",").map((item) => item.trim()).filter(Boolean);

const text = { show: JSON.parse, read: JSON.stringify };
const word = { show: JSON.parse, read: (typed) => JSON.stringify(typed.trim()) };
// What is not a number goes as a string, for the server to say why that is wrong.
const count = { show: String, read: (typed) => (/^\s*(0|[1-9]\d*)(\.\d+)?\s*$/.test(typed) ? typed : word.read(typed)) };
const time = { ...word, read: (typed) => (/^\s*[1-9]\d*\s*$/.test(typed) ? typed : word.read(typed)) };
const span = { ...word, show: (raw) => (raw[0] === '"' ? JSON.parse(raw) : duration(+raw)) };
const list = { show: (raw) => JSON.parse(raw).join(", ") || "none", read: (typed) => JSON.stringify(commas(typed)) };
const days = { ...list, read: (typed) => list.read(typed.replace(/^\s*none\s*$/i, "")) };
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
const args = { ...area, show: (raw) => JSON.parse(raw).join("\n"), read: (typed) => JSON.stringify(lines(typed)) };
const headers = {
  ...area,
  show: (raw) => Object.entries(JSON.parse(raw)).map((pair) => pair.join(": ")).join("\n"),
  read(typed) {
    const pairs = lines(typed).map((line) => line.match(/^\s*([^:]+?)\s*:\s*(.*?)\s*$/)?.slice(1));
    if (pairs.includes(undefined)) throw new Error("write each line as Name: value");
    if (new Set(pairs.map(([name]) => name)).size < pairs.length) throw new Error("give each header once");
    return JSON.stringify(Object.fromEntries(pairs));
  },
};

/** The objects whose members have fields of their own. */
export const NESTED = ["schedule", "action", "schedule.business_days", "action.retry", "action.node"];

export const KINDS = { after: "After a delay", at: "At a time", every: "Every interval", cron: "Cron" };
export const TYPES = { publish: "Publish", http: "HTTP", script: "Script", call: "Function", other: "Other" };
export const PAYLOADS = { message: "JSON", text: "Text", base64: "Base64" };

export const payloadsOf = (type) => ({ publish: ["message", "text", "base64"], http: ["message", "text"], other: [] })[type] ?? ["message"];

// `if` says when a field applies, given the choices {kind, type, payload} and what is typed.
const kind = (...kinds) => (chosen) => kinds.includes(chosen.kind);
const type = (...types) => (chosen) => types.includes(chosen.type);
const payload = (name) => (chosen) => chosen.payload === name;
const filled = (path, value) => (_, typed) => (value ? typed(path) === value : typed(path));
const repeats = kind("every", "cron");
const work = type("http", "script", "call");
const business = filled("schedule.business_days");

export const IDENTITY = [
  { path: "id", label: "Id", example: "order-42:expire", hint: "Leave it empty to have one made.", ...text },
  { path: "tags", label: "Tags", example: "billing, customer-7", hint: "Separated by commas.", ...list, show: (raw) => JSON.parse(raw).join(", ") },
];

export const SCHEDULE = [
  { path: "schedule.after", label: "Delay", example: "15m", required: true, if: kind("after"), ...span },
  { path: "schedule.at", label: "Time", example: "2030-03-01 09:00", required: true, if: kind("at"), ...time },
  { path: "schedule.every", label: "Interval", example: "1h30m", required: true, if: kind("every"), ...span },
  { path: "schedule.cron", label: "Expression", example: "0 9 * * mon-fri", hint: "minute hour day month weekday", required: true, if: kind("cron"), ...word },
  { path: "schedule.timezone", label: "Time zone", example: "UTC", suggest: Intl.supportedValuesOf("timeZone"), ...word },
];

export const MORE_SCHEDULE = [
  { path: "schedule.start_at", label: "Not before", example: "2030-01-01 00:00", if: repeats, ...time },
  { path: "schedule.end_at", label: "Not after", example: "2030-12-31 23:59", if: repeats, ...time },
  { path: "schedule.max_runs", label: "Most runs", example: "No limit", if: repeats, ...count },
  { path: "schedule.jitter", label: "Jitter", example: "None", ...span },
  { path: "schedule.misfire", label: "Missed times", ...choice(["", "Fire once for all"], ["all", "Fire each"], ["skip", "Skip"]) },
  { path: "schedule.grace", label: "Grace", example: "1m", if: filled("schedule.misfire", "skip"), ...span },
  { path: "schedule.short_months", label: "A day that a month lacks", if: kind("cron"), ...choice(["", "Skip the month"], ["last", "Use its last day"]) },
  { path: "schedule.business_days", label: "Only on business days", wide: true, ...flag },
  { path: "schedule.business_days.roll", label: "On a closed day", if: (...all) => business(...all) && !kind("every")(...all), ...choice(["", "Next open day"], ["previous", "Previous open day"], ["skip", "Skip"]) },
  { path: "schedule.business_days.weekend", label: "Weekend", example: "sat, sun", if: business, ...days },
  { path: "schedule.business_days.holidays", label: "Public holidays", example: "US or DE-BY", if: business, ...word },
  { path: "schedule.business_days.closed", label: "Other closed days", example: "2030-12-24, 2030-12-31", if: business, ...days },
];

export const ACTION = [
  { path: "action.topic", label: "Topic", example: "orders", required: true, if: type("publish"), ...word },
  { path: "action.url", label: "URL", example: "https://example.com/hooks/expire", required: true, if: type("http"), ...word },
  { path: "action.method", label: "Method", if: type("http"), ...choice(["", "POST with a body, else GET"], ...["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"].map((m) => [m, m])) },
  { path: "action.headers", label: "Headers", example: "Authorization: Bearer …", hint: "One on each line. *** keeps the stored value.", if: type("http"), ...headers },
  { path: "action.name", label: "Name", example: "cleanup", required: true, if: type("script", "call"), ...word },
  { path: "action.args", label: "Arguments", hint: "One on each line.", if: type("script"), ...args },
  { path: "action", label: "Action as JSON", example: '{"type": "…"}', required: true, if: type("other"), ...json },
];

export const PAYLOAD = [
  { path: "action.message", label: "Message", example: '{"expire": 42}', if: payload("message"), ...json },
  { path: "action.text", label: "Text", if: payload("text"), ...text, ...area },
  { path: "action.base64", label: "Base64", if: payload("base64"), ...word, ...area },
];

export const MORE_ACTION = [
  { path: "action.meta_path", label: "Write the fire's facts at", example: "data.timer", if: (c) => type("publish", "http")(c) && payload("message")(c), ...word },
  { path: "notify", label: "Topic for events", example: "None", ...word },
  { path: "action.timeout", label: "Timeout", example: "30s for HTTP, else 1h", if: work, ...span },
  { path: "action.overlap", label: "If the last run is still open", if: work, ...choice(["", "Default"], ["skip", "Skip"], ["queue", "Queue"], ["allow", "Run anyway"]) },
  { path: "action.retry.attempts", label: "Attempts", example: "10 for HTTP, else 1", if: work, ...count },
  { path: "action.retry.delay", label: "First retry after", example: "1s", if: work, ...span },
  { path: "action.retry.factor", label: "Backoff factor", example: "2", if: work, ...count },
  { path: "action.retry.max_delay", label: "Longest retry delay", example: "1h", if: work, ...span },
  { path: "action.node.role", label: "Node role", example: "Any", if: work, ...word },
  { path: "action.node.all", label: "Run on every such node", wide: true, if: work, ...flag },
];

export const PAUSED = { path: "paused", label: "Start paused", wide: true, ...flag };
