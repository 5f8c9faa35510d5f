// What is wrong with the cluster, whichever page is on screen.

import { peek } from "./api.js";

const ASK_EVERY_MS = 2000;
const PARTS = { store: "Database", bus: "NSQ", commands: "Commands are not getting through", timers: "Timers", progress: "Work has stalled" };

/** The latest answer from each path. They are asked apart, since only /ready answers without the database. */
const answers = { ready: null, stats: null, "api/nodes": null };

/** Calls `onChange` after each answer. */
export function watchHealth(onChange) {
  async function ask(path) {
    if (!document.hidden) answers[path] = await peek(path).catch(() => null);
    onChange();
    setTimeout(ask, ASK_EVERY_MS, path);
  }
  Object.keys(answers).forEach(ask);
}

/** Each is {part, cause}, with the names of the `nodes` that have it if the one that answers has not. */
export function problems() {
  const { ready, stats, "api/nodes": cluster } = answers;
  const own = { ...ready };
  if (stats?.held_back?.past_limit) own.timers = `they fire without waiting for commands any longer: ${stats.held_back.cause}`;
  else if (stats?.held_back && !Object.keys(own).length) own.timers = `held back: ${stats.held_back.cause}`;
  const found = new Map(Object.entries(own).map(([part, cause]) => [`${part} ${cause}`, { part: PARTS[part] ?? part, cause }]));
  for (const [address, { state, cause }] of Object.entries(own.bus ? {} : (stats?.away ?? {}))) {
    if (state === "passed_over") found.set(address, { part: `Timers fire without nsqd ${address}`, cause });
  }
  for (const { name, state, problems } of (stats && cluster?.nodes) ?? []) {
    for (const [part, cause] of state === "live" && name !== stats.node ? Object.entries(problems) : []) {
      if (!found.has(`${part} ${cause}`)) found.set(`${part} ${cause}`, { part: PARTS[part] ?? part, cause, nodes: [] });
      found.get(`${part} ${cause}`).nodes?.push(name);
    }
  }
  return [...found.values()];
}
