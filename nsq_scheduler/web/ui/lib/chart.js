// Bars over time.

import { h, svg } from "./dom.js";
import { number } from "./format.js";
import { timeText } from "./time.js";

const compact = new Intl.NumberFormat("en", { notation: "compact" }).format;

/** `plots` share one time axis, which begins at `from`. Each is {kind, title, values, format}, with `linkTo(step)` if its bars lead somewhere. */
export function chart(from, stepMs, plots) {
  const clock = (step) => timeText(Date.parse(from) + step * stepMs, null, "clock");
  const steps = plots[0].values.length;
  // Only the last names the zone, or they would not fit on a phone.
  const tick = (step) => h("span", step < steps ? clock(step).split(" ")[0] : clock(step));
  return h(
    "div.chart",
    plots.map((each) => plot(each, clock)),
    h("div.ticks", [0, steps / 2, steps].map(tick)),
  );
}

function plot({ kind, title, values, format, linkTo }, clock) {
  const peak = Math.max(...values);
  const unit = 10 ** Math.floor(Math.log10(Math.max(peak, 1)));
  const top = [2, 4, 6, 8, 10].find((factor) => factor * unit >= peak) * unit;
  const bars = values.map((value, step) => {
    const height = value && Math.max((100 * value) / top, 1.5);
    const bar = [svg("title", {}, `From ${clock(step)}: ${format(value)}`), svg("rect", { x: step + 0.14, width: 0.72, y: 100 - height, height })];
    // The whole column takes the click, since a bar may be too low to hit.
    return svg(linkTo && value ? "a" : "g", { href: value > 0 && linkTo?.(step) }, bar, svg("rect", { class: "column", x: step, width: 1, height: 100 }));
  });
  const summary = peak ? `at most ${format(peak)}, from ${clock(values.indexOf(peak))}` : "none";
  return h(
    `figure.${kind}`,
    h("figcaption", title),
    h("div.scale", [top, top / 2, 0].map((mark) => h("span", mark >= 10_000 && format === number ? compact(mark) : format(mark)))),
    svg(
      "svg",
      { viewBox: `0 0 ${values.length} 100`, preserveAspectRatio: "none", role: linkTo ? "group" : "img", "aria-label": `${title}: ${summary}` },
      [0, 50, 100].map((y) => svg("line", { x1: 0, x2: values.length, y1: y, y2: y })),
      bars,
    ),
  );
}
