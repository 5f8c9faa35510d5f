// Watched tables: the columns, their health, the next dates and what fired lately.

import { get } from "../lib/api.js";
import { badge, card, empty, facts, h, slot, table, whileAnswering } from "../lib/dom.js";
import { counted, link, target } from "../lib/format.js";
import { stamp, when } from "../lib/time.js";

const nameOf = (watch) => `${watch.table}.${watch.column}`;
const health = (watch) => whileAnswering(badge(watch.state), "unknown");
const destination = (watch) => (watch.model ? target("model", watch.model) : target("publish", watch.topic));
const conditions = (watch) => Object.entries(watch.where ?? {}).map(([column, values]) => h("code.tag", `${column}: ${values.map(String).join(" or ")}`));

export function watchesPage() {
  const results = slot("div.card");
  const load = async () => results.show((await get("api/watches")).watches, drawWatches);
  return { title: "Watched tables", section: "watches", content: [h("div.heading", h("h1", "Watched tables")), results], load };
}

function drawWatches(watches) {
  if (!watches.length) return empty("This node watches no table. With the setting WATCH, each date in a column of yours fires when it comes.");
  const rows = watches.map((watch) => [
    [h("a.id", { href: link("watch", { id: watch.id }) }, nameOf(watch)), h("p.note", watch.database)],
    [health(watch), watch.problem && h("p.error", watch.problem), watch.skipped_count > 0 && h("p.note", `${counted(watch.skipped_count, "row")} skipped`)],
    conditions(watch),
    watch.offset,
    destination(watch),
    when(watch.polled_at),
  ]);
  return table(["Column", "State", "Only where", "Offset", "Action", "Last read"], rows);
}

export function watchPage({ id = "" }) {
  const page = slot("div.stack");
  const load = async () => page.show(await get("api/watches/-", { id }), drawWatch);
  return { title: "Watched table", section: "watches", content: [page], load };
}

function drawWatch(watch) {
  const time = (iso) => stamp(iso, watch.timezone ?? "UTC");
  const rows = (heads, found, cells, none) => {
    if (!found) return empty(watch.problem ? "Not known while the table cannot be read." : "Not known until the table has been read.");
    return found.length ? table([watch.key, ...heads], found.map((row) => [h("span.id", String(row.id)), ...cells(row)])) : empty(none);
  };
  const moreSkipped = watch.skipped_count > watch.skipped.length && empty(`Showing ${watch.skipped.length} of ${counted(watch.skipped_count, "row")}.`);
  const settings = facts([
    ["Database", watch.database],
    ["Only where", conditions(watch).length ? conditions(watch) : null],
    ["Offset", watch.offset],
    ["Not before", time(watch.since)],
    ["Time zone", watch.timezone],
    ["Action", destination(watch)],
    ["Last read", when(watch.polled_at)],
  ]);
  return [
    h("div.title", h("h1", nameOf(watch)), health(watch)),
    watch.problem && h("div.banner", h("p", watch.problem)),
    card("Watch", h("div.padded", settings)),
    card("Next dates", rows([watch.column, "Due"], watch.next, (row) => [row.value, [time(row.due_at), " · ", when(row.due_at)]], "No row has a date to come.")),
    card("Fired lately", rows(["Due", "Fired"], watch.fired, (row) => [time(row.due_at), time(row.fired_at)], "No fire is on record.")),
    watch.skipped_count > 0 && card("Skipped rows", [watch.skipped.length > 0 && rows(["Cause"], watch.skipped, (row) => [row.cause]), moreSkipped]),
  ];
}
