// Bars over time.

import { h, svg } from "./dom.js";
import { timeText } from "./time.js";

/** `plots` share one time axis, which begins at `from`. Each is {kind, title, values, format}. */
export function chart(from, stepMs, plots) {
  const clock = (step) => timeText(Date.parse(from) + step * stepMs, null, "clock");
  const steps = plots[0].values.length;
  return h(
    "div.chart",
    plots.map((each) => plot(each, clock)),
    h("div.ticks", [0, Math.floor(steps / 2), steps].map((step) => h("span", clock(step)))),
  );
}

function plot({ kind, title, values, format }, clock) {
  const peak = Math.max(...values);
  const unit = 10 ** Math.floor(Math.log10(Math.max(peak, 1)));
  const top = [2, 4, 6, 8, 10].find((factor) => factor * unit >= peak) * unit;
  const bars = values.map((value, step) => {
    const height = value && Math.max((100 * value) / top, 1.5);
    return svg("rect", { x: step + 0.14, width: 0.72, y: 100 - height, height }, svg("title", {}, `From ${clock(step)}: ${format(value)}`));
  });
  const summary = peak ? `at most ${format(peak)}, from ${clock(values.indexOf(peak))}` : "none";
  return h(
    `figure.${kind}`,
    h("figcaption", title),
    h("div.scale", [top, top / 2, 0].map((mark) => h("span", format(mark)))),
    svg(
      "svg",
      { viewBox: `0 0 ${values.length} 100`, preserveAspectRatio: "none", role: "img", "aria-label": `${title}: ${summary}` },
      [0, 50, 100].map((y) => svg("line", { x1: 0, x2: values.length, y1: y, y2: y })),
      bars,
    ),
  );
}
