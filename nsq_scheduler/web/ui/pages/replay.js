// The dialog that publishes again the fires that an nsqd has lost.

import { filled, send } from "../lib/api.js";
import { dialog } from "../lib/dialog.js";
import { empty, h, labelled, slot } from "../lib/dom.js";
import { counted } from "../lib/format.js";
import { instant, shownZone } from "../lib/time.js";

const TYPING_PAUSE_MS = 300;

/** It may take minutes, and ends only with `signal`. */
const request = async (filter, dryRun, signal) => JSON.parse(await send("POST", `api/replay?dry_run=${dryRun}`, JSON.stringify(filter), signal));

const skippedWords = ({ skipped }) => (skipped ? ` ${counted(skipped, "other fire")} cannot be, since the timer has had another action since.` : "");

export async function replay() {
  const zone = shownZone();
  const outlook = slot();
  const [from, to] = [true, false].map((required) => h("input", { type: "datetime-local", step: 1, required, max: "9000-01-01T00:00" }));
  const [topic, tag, prefix] = [0, 1, 2].map(() => h("input", { placeholder: "Any", maxlength: 200, autocomplete: "off" }));
  let previewed, typing, asking = new AbortController();

  async function count(signal) {
    // An end that is still to come would take in fires that were not counted.
    const until = new Date(Math.min(Date.now(), to.value ? Date.parse(instant(to.value, zone)) + 999 : Infinity)).toISOString();
    const filter = filled({ since: instant(from.value, zone), until, topic: topic.value.trim(), tag: tag.value.trim(), prefix: prefix.value.trim() });
    const found = await request(filter, true, signal).catch((error) => error);
    if (signal.aborted) return;
    previewed = found.count > 0 && filter;
    outlook.show([found.message, found], () => (found.message ? h("p.error", found.message) : h("p", h("b", counted(found.count, "fire")), " will be published again.", skippedWords(found))));
  }

  function look() {
    previewed = null;
    asking.abort();
    asking = new AbortController();
    clearTimeout(typing);
    const isValid = from.validity.valid && to.validity.valid;
    outlook.show(isValid, () => empty(isValid ? "Counting…" : "The count appears here."));
    if (isValid) typing = setTimeout(count, TYPING_PAUSE_MS, asking.signal);
  }

  async function act() {
    if (!previewed) throw new Error("Choose a span that has fires, and wait for their count.");
    fields.disabled = true;
    const done = await request(previewed, false, asking.signal)
      .catch((error) => Promise.reject(new Error(`${asking.signal.aborted ? "It was stopped." : error.message} Some may have been published.`)))
      .finally(() => (fields.disabled = false));
    return `${counted(done.count, "fire")} published again.${skippedWords(done)}`;
  }

  const inputs = [[`Fired from (${zone})`, from], ["To (empty for now)", to], ["Topic", topic], ["Tag", tag], ["Id begins with", prefix]];
  const fields = h("fieldset.fields", { oninput: look }, inputs.map(([label, input]) => labelled(label, input)));
  look();
  outlook.ariaLive = "polite";
  const content = [
    h("p", "Use this when an nsqd has died with messages in it. Each keeps its fire id, so that a receiver can drop those that it has had. Closing this stops it."),
    fields,
    outlook,
  ];
  await dialog({ title: "Publish fires again?", content, verb: "Replay them", danger: true, act });
  clearTimeout(typing);
  asking.abort();
}
