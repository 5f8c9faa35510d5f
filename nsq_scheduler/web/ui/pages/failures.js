// Runs that failed or are being retried, grouped by target, path and error.

import { get } from "../lib/api.js";
import { actionButton, badge, card, empty, h, slot } from "../lib/dom.js";
import { link, number, target } from "../lib/format.js";
import { filters, keepCurrent } from "../lib/lists.js";
import { when } from "../lib/time.js";
import { bulkButtons } from "./bulk.js";
import { replay } from "./replay.js";

/** The API gives no more groups than this. */
const MOST_GROUPS = 100;
const SECTIONS = [
  { state: "retrying", title: "Being retried", none: "No run is being retried, or is on hold." },
  { state: "failed", title: "Failed for good", none: "No failed run is waiting for you." },
];

export function failuresPage({ prefix = "", tag = "" }) {
  const query = { prefix, tag };
  const sections = SECTIONS.map((section) => ({ ...section, bulk: slot(), list: slot() }));

  const markOutdated = () => sections.forEach(({ bulk, list, shown }) => keepCurrent([bulk, list], shown, query));

  async function loadSection(section) {
    const { state, none, bulk, list } = section;
    const asked = { ...query };
    const filter = { state, prefix: asked.prefix, tag: asked.tag };
    const groups = await failureGroups(filter);
    bulk.show(groups.length > 0 && filter, () => groups.length > 0 && bulkButtons(filter, { suffix: " all" }));
    list.show([groups, filter], () => [
      groups.length ? groupList(groups) : empty(filter.prefix || filter.tag ? "None that match." : none),
      groups.length === MOST_GROUPS && empty(`These are the ${MOST_GROUPS} largest groups. `, h("a", { href: link("runs", filter) }, "See every run")),
    ]);
    section.shown = asked;
    markOutdated();
  }

  const search = filters("failures", query, { prefix: "Timer's id begins with…", tag: "Tag" }, markOutdated);
  const content = [h("div.heading", h("h1", "Failures"), actionButton("button", "Replay fires", replay)), h("div.toolbar", search), ...sections.map(({ title, list, bulk }) => card(title, list, bulk))];
  return { title: "Failures", section: "failures", content, load: () => Promise.all(sections.map(loadSection)) };
}

/** Each comes with the filter that finds its runs. */
export async function failureGroups(filter) {
  const { groups } = await get("api/runs/groups", filter);
  return groups.map((group) => ({ ...group, filter: { ...filter, target: group.target, path: group.path, error: group.error } }));
}

export const groupList = (groups) =>
  h(
    "ul.rows",
    groups.map(({ type, error, count, first_at, last_at, held_until, filter }) =>
      h(
        "li",
        h(
          "div",
          h("p.title", h("a", { href: link("runs", filter) }, badge(filter.state, `${number(count)} ${filter.state}`)), target(type, filter.target, filter.path)),
          h("p.cause", { title: error }, error),
          held_until && h("p.held", "On hold by a Retry-After, with the next try ", when(held_until)),
          h("p.note", "Last ", when(last_at), count > 1 && [", first ", when(first_at)]),
        ),
        bulkButtons(filter, { isHeld: Boolean(held_until) }),
      ),
    ),
  );
