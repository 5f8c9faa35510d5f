// The dialogs for all the timers with a tag.

import { command, countTag, get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { counted, number, sum, tagLinks, timerLink } from "../lib/format.js";
import { when } from "../lib/time.js";
import { offerToStop } from "./bulk.js";
import { ask, COMMANDS } from "./commands.js";

const MOST_NAMED = 200;
/** A larger tag is not counted again afterwards, as that would keep the dialog open. */
const MOST_RECOUNTED = 20_000;

const liveWords = ({ timers: { scheduled, paused } }) => `${number(scheduled)} scheduled and ${number(paused)} paused`;

async function otherPauses(tag, isOpen) {
  let [named, count, cursor] = [[], 0, ""];
  while (cursor !== null && isOpen()) {
    const page = await get("api/tags/-/pauses", { id: tag, cursor });
    [named, count, cursor] = [[...named, ...page.pauses].slice(0, MOST_NAMED), count + page.pauses.length, page.cursor];
  }
  return { named, count };
}

const drawPauses = ({ named, count }) =>
  count > 0 && [
    h("p.banner.warning", `This also lifts the pause of ${counted(count, "timer")} that ${count > 1 ? "were" : "was"} not paused by this tag alone:`),
    h(
      "ul.scrolling",
      { tabindex: 0 },
      named.map(({ id, at, by, reason, tag }) =>
        h("li", timerLink(id), h("p.note", at ? ["Paused ", when(at)] : "Paused long ago", by && ` by ${by}`, tag && [", with the tag ", tagLinks([tag])]), reason && h("q", reason)),
      ),
      count > named.length && h("li.note", `and ${number(count - named.length)} more`),
    ),
  ];

export function commandByTag(type, tag) {
  const { verb, done, effect, danger } = COMMANDS[type];
  let found, total, stop;

  async function prepare(isOpen) {
    found = await countTag(tag);
    const { timers, complete } = found;
    const count = { pause: timers.scheduled, resume: timers.paused, cancel: timers.scheduled + timers.paused + timers.failed }[type];
    total = sum(Object.values(timers));
    if (!total) throw new Error("No timer has this tag.");
    if (complete && !count) throw new Error(`There is nothing to ${type}: this tag has ${liveWords(found)}.`);
    if (type === "cancel") stop = await offerToStop({ tag });
    const failed = type === "cancel" && timers.failed > 0 && ` Its ${counted(timers.failed, "failed timer")} can then no longer be retried.`;
    const words = complete ? `This tag has ${liveWords(found)}.` : `This tag has too many timers to count in time. Among the first ${number(total)} are ${liveWords(found)}.`;
    return {
      title: complete ? `${verb} ${counted(count, "timer")}?` : `${verb} all the timers with this tag?`,
      details: [h("p", words, failed), stop?.element, type === "resume" && drawPauses(await otherPauses(tag, isOpen))],
    };
  }

  async function send(signed) {
    // Dated when they were counted, it spares the timers that were started or paused since.
    const { status } = await command({ type, tag, sent_at: found.as_of, ...signed });
    if (status === "not_found") throw new Error("No timer has this tag any more.");
    const running = (await stop?.follow()) ?? "";
    const now = total <= MOST_RECOUNTED && (await countTag(tag).catch(() => null));
    const outcome = status === "stale" ? "A later command for this tag has overruled yours." : `${done}.`;
    return outcome + (now?.complete ? ` The tag now has ${liveWords(now)}.` : "") + running;
  }

  const content = h("p", `This goes by the tag alone, whatever else the list is filtered by. ${effect}`);
  return ask({ title: `${verb} by tag?`, subject: h("p.subject", h("span.id", tag)), prepare, content, verb: `${verb} them`, danger, send });
}
