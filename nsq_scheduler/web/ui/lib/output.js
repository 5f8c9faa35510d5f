// What a script or a receiver wrote, as a terminal would show it.

import { h } from "./dom.js";

/** A control sequence, whose numbers are captured if it sets a style; a title or a link; or any other escape. */
const ESCAPE = /\x1b\[([\d;]*)m|\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)?|\x1b[ -/]*[0-~]?/;
const COLOURS = ["", "red", "green", "yellow", "blue", "blue", "blue", ""];

function restyle(style, numbers) {
  const codes = numbers.split(";").map(Number);
  while (codes.length) {
    const code = codes.shift();
    if (code === 0) style = {};
    else if (code === 1 || code === 22) style.weight = code === 1 && "bold";
    else if (code === 38 || code === 48) codes.splice(0, codes[0] === 5 ? 2 : 4); // A colour by its number, which is not shown.
    else if ((code >= 30 && code <= 39) || (code >= 90 && code <= 97)) style.colour = COLOURS[code % 10];
  }
  return style;
}

/** `key` keeps its place when the list is drawn again. With `fromEnd` it opens on its last line. */
export function outputBlock(text, key, fromEnd) {
  // A progress bar writes over its own line.
  const lines = text.split("\n").map((line) => line.split("\r").findLast(Boolean) ?? "");
  let style = {};
  const pieces = lines.join("\n").split(ESCAPE).map((piece, n) => {
    if (n % 2 === 0) return piece && h("span", { class: Object.values(style).filter(Boolean).join(" ") }, piece.replace(/[\0-\b\v-\x1f\x7f]/g, ""));
    if (piece !== undefined) style = restyle(style, piece);
  });
  return h(fromEnd ? "div.code.output.from-end" : "div.code.output", { tabindex: 0, "data-scrolls": key }, h("pre", pieces));
}
