// Runs that failed or are being retried, grouped by target and error, and what to do about them.

import { filled, get, post } from "../lib/api.js";
import { dialog } from "../lib/dialog.js";
import { actionButton, badge, card, empty, facts, h, slot, toast } from "../lib/dom.js";
import { counted, link, number, target } from "../lib/format.js";
import { refresh } from "../lib/fresh.js";
import { filters, keepCurrent } from "../lib/lists.js";
import { when } from "../lib/time.js";
import { REMEDIES } from "./run.js";

/** The API gives no more groups than this. */
const MOST_GROUPS = 100;
const SECTIONS = [
  { state: "retrying", title: "Being retried", none: "No run is being retried." },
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
    bulk.show(groups.length > 0 && filter, () => groups.length > 0 && bulkButtons(filter, " all"));
    list.show([groups, filter], () => [
      groups.length ? groupList(groups) : empty(filter.prefix || filter.tag ? "None that match." : none),
      groups.length === MOST_GROUPS && empty(`These are the ${MOST_GROUPS} largest groups. `, h("a", { href: link("runs", filter) }, "See every run")),
    ]);
    section.shown = asked;
    markOutdated();
  }

  const search = filters("failures", query, { prefix: "Timer's id begins with…", tag: "Tag" }, markOutdated);
  const content = [h("div.heading", h("h1", "Failures")), h("div.toolbar", search), ...sections.map(({ title, list, bulk }) => card(title, list, bulk))];
  return { title: "Failures", section: "failures", content, load: () => Promise.all(sections.map(loadSection)) };
}

/** Each comes with the filter that finds its runs. */
export async function failureGroups(filter) {
  const { groups } = await get("api/runs/groups", filter);
  return groups.map((group) => ({ ...group, filter: { ...filter, target: group.target, error: group.error } }));
}

export const groupList = (groups) =>
  h(
    "ul.rows",
    groups.map(({ type, error, count, first_at, last_at, filter }) =>
      h(
        "li",
        h(
          "div",
          h("p.title", h("a", { href: link("runs", filter) }, badge(filter.state, `${number(count)} ${filter.state}`)), target(type, filter.target)),
          h("p.cause", { title: error }, error),
          h("p.note", "Last ", when(last_at), count > 1 && [", first ", when(first_at)]),
        ),
        bulkButtons(filter),
      ),
    ),
  );

/** For all the runs that a filter matches. */
export function bulkButtons(filter, suffix = "") {
  const remedy = REMEDIES[filter.state];
  const button = (kind, verb) => actionButton("button.small", verb.replace(/^\w+/, `$&${suffix}`), () => askAboutAll(kind, verb, filter), `${kind} ${JSON.stringify(filter)}`);
  return remedy && h("div.buttons", button("retry", remedy.retry), button("dismiss", "Dismiss"));
}

async function askAboutAll(kind, verb, filter) {
  const address = location.hash;
  // Runs that fail while the question is open, or fail again after a lost reply, are left alone.
  const [newest] = filter.state === "failed" ? (await get("api/runs", { ...filter, limit: 1 })).runs : [];
  const chosen = filled({ ...filter, until: newest?.finished_at });
  const { count } = await post(`api/runs/${kind}?dry_run=true`, chosen);
  if (location.hash !== address) return;
  if (!count) return toast("No such run is left.");
  const dismisses = kind === "dismiss";
  const content = [
    facts([["State", filter.state], ["Target", filter.target], ["Error", filter.error], ["Id begins with", filter.prefix], ["Tag", filter.tag]]),
    h("p", dismisses ? REMEDIES[filter.state].dismissal : "Each is tried with its timer's present action, within that action's limit."),
  ];
  const act = async () => `${counted((await post(`api/runs/${kind}`, chosen)).count, "run")} ${dismisses ? "dismissed" : "will be tried again"}.`;
  const withObject = (object) => verb.replace(/^\w+/, `$& ${object}`);
  if (await dialog({ title: `${withObject(counted(count, "run"))}?`, content, verb: withObject(count > 1 ? "them" : "it"), danger: dismisses, act })) await refresh();
}
