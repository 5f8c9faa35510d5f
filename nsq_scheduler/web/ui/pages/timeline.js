// A timer's history: its commands, fires and misses, newest first.

import { get } from "../lib/api.js";
import { badge, card, empty, facts, h, slot } from "../lib/dom.js";
import { between, counted, tagLinks } from "../lib/format.js";
import { refresh } from "../lib/fresh.js";
import { amend, forPage, nextCursor, previousCursor } from "../lib/lists.js";
import { rowList } from "../lib/rows.js";
import { instant, shownZone, stamp, typedTime, zoneOf } from "../lib/time.js";
import { entryRow, runDetails, runOutcome, runState, runButtons } from "./run.js";

const ENTRIES_ON_A_PAGE = 20;
/** This many fires are kept however old they are. */
const ALWAYS_KEPT = 20;
const VIA = { bus: "over NSQ", table: "through a table", http: "over HTTP", task: "from a task's code" };
const MISSED_BECAUSE = { outage: "Passed while nothing could fire; one late fire stood for all", overlap: "An earlier run was still open", grace: "It was later than its grace allows" };

/** `query` is {id, until, cursor}. */
export function timeline(query) {
  const [list, end] = [rowList("ol.entries"), slot()];
  let zone;

  function go(changes) {
    amend("timer", query, changes);
    refresh();
  }

  const onchange = () => day.validity.valid && go({ until: day.value && instant(`${day.value}T23:59:59.999`, shownZone(zone)), cursor: "" });
  const day = h("input", { type: "date", min: "1970-01-02", max: "8999-12-31", onchange });
  const jump = h("form.jump", { onsubmit: (event) => event.preventDefault() }, h("label", "Jump to", day));

  async function fetch() {
    const asked = { ...query };
    return { asked, ...(await get("api/timers/-/history", { ...forPage(asked), limit: ENTRIES_ON_A_PAGE })) };
  }

  function show(page, timer) {
    zone = zoneOf(timer);
    const { asked, history, cursor } = page;
    if (document.activeElement !== day) day.value = query.until && typedTime(query.until, shownZone(zone)).slice(0, 10);
    const items = history.map((entry, n) => [entry.kind === "fired" ? `${entry.fire_id} ${entry.at}` : n, [entry, zone]]);
    list.show(asked, items, (data) => drawEntry(...data));
    end.show([asked, cursor, history.at(-1), zone], () => [
      !cursor && empty(ending(history.at(-1), asked, timer)),
      h(
        "div.buttons.pager",
        (asked.cursor || asked.until) && h("button", { onclick: () => go({ until: "", cursor: "" }) }, "Newest"),
        asked.cursor && h("button", { onclick: () => go({ cursor: previousCursor(asked) }) }, "Newer"),
        cursor && h("button", { onclick: () => go({ cursor: nextCursor(asked, cursor) }) }, "Older"),
      ),
    ]);
  }

  return { element: card("History", [list, end], jump), fetch, show };
}

/** Why there is nothing further. */
function ending(oldest, { until }, timer) {
  if (oldest?.kind === "started" && oldest.at <= timer.created_at) {
    return ["This is where its history begins.", timer.runs > ALWAYS_KEPT && " Of its fires, only the recent ones are kept."];
  }
  if (until && until < timer.created_at && !oldest) return ["It was created later, on ", stamp(timer.created_at, zoneOf(timer)), "."];
  return oldest || until ? "Nothing older is kept." : "No history is kept for it.";
}

function drawEntry(entry, zone) {
  const at = stamp(entry.at, zone);
  if (entry.kind === "fired") return drawFire(entry, zone);
  const words = entry.kind === "missed" ? missWords(entry, zone) : commandWords(entry);
  return h("div.entry", badge(entry.kind), at, h("span.words", words, traceWords(entry.trace_id)));
}

const traceWords = (id) => id && h("span.note", "Trace ", h("code", id));

function drawFire({ at, due_at, fire_id, manual, run, trace_id }, zone) {
  const words = [manual && h("span.tag", run?.backfill ? "backfill" : "manual"), "Due ", stamp(due_at, zone), `, fired ${between(due_at, at)} later`, run && h("span.note", runOutcome(run, zone)), traceWords(trace_id)];
  const summary = [run ? runState(run) : badge("fired"), stamp(at, zone), h("span.words", words)];
  return entryRow(summary, run ? runDetails(run, zone) : facts([["Fire id", h("code", fire_id)]]), run && runButtons(run));
}

const missWords = ({ from, to, count, why }, zone) => [
  count > 1 ? [`${counted(count, "time")} between `, stamp(from, zone), " and ", stamp(to, zone)] : ["Due ", stamp(from, zone)],
  h("span.note", MISSED_BECAUSE[why] ?? why),
];

const commandWords = ({ kind, by, token, via, tag, changed, reason }) => [
  kind === "modified" && changed?.length > 0 && `Changed ${changed.join(", ")} · `,
  by || token ? ["By ", h("b", by || token), by && token && ` with the token ${token}`, ", "] : "Sent ",
  VIA[via] ?? via,
  tag && [", to all with the tag ", tagLinks([tag])],
  reason && h("q", reason),
];
