// Fires and lateness over the recent past, as two plots on one time axis.

import { h, svg } from "./dom.js";
import { number, roughly } from "./format.js";

const HOUR = 3_600_000;

const clock = (ms) => new Date(ms).toLocaleTimeString("en-GB");

export function chart({ from, step_ms: slice, fires, worst_lateness_ms }) {
  const slices = fires.map((count, n) => ({ fires: count, worst_lateness_ms: worst_lateness_ms[n], at: Date.parse(from) + n * slice }));
  const ticks = [0, 0.25, 0.5, 0.75, 1].map((part) => clock(Date.parse(from) + part * HOUR).slice(0, 5));
  return h(
    "div.chart",
    plot("fires", `Fires in ${slice / 1000} s`, slices, (each) => each.fires, number),
    plot("lateness", "Worst lateness", slices, (each) => each.worst_lateness_ms, roughly),
    h("div.ticks", ticks.map((tick) => h("span", tick))),
  );
}

function plot(kind, title, slices, value, format) {
  const peak = Math.max(...slices.map(value));
  const step = 10 ** Math.floor(Math.log10(Math.max(peak, 1)));
  const top = [2, 4, 6, 8, 10].find((factor) => factor * step >= peak) * step;
  const bars = slices.map((each, n) => {
    const height = each.fires ? Math.max((100 * value(each)) / top, 1.5) : 0;
    const tip = svg("title", {}, `${clock(each.at)}: ${format(value(each))}`);
    return svg("rect", { x: n + 0.14, width: 0.72, y: 100 - height, height }, tip);
  });
  const frame = { viewBox: `0 0 ${slices.length} 100`, preserveAspectRatio: "none" };
  return h(
    `figure.${kind}`,
    h("figcaption", title),
    h("div.scale", [top, top / 2, 0].map((mark) => h("span", format(mark)))),
    svg(
      "svg",
      { ...frame, role: "img", "aria-label": `${title}: at most ${format(peak)}` },
      [0, 50, 100].map((y) => svg("line", { x1: 0, x2: slices.length, y1: y, y2: y })),
      bars,
    ),
  );
}
