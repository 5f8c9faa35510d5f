// JSON as text. JSON.parse would round big numbers, turn 1.10 into 1.1 and reorder keys, so a
// payload never goes through it.

import { h } from "./dom.js";

const TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|[{}[\],:]|[^\s"{}[\],:]+/g;
const opens = (token) => token === "{" || token === "[";
const closes = (token) => token === "}" || token === "]";
/** Longer text is shown without colours, which take an element for each token. */
const LONGEST_COLOURED = 50_000;

/** The members of a valid JSON object, each value as the text that it was. */
export function members(text) {
  const found = new Map();
  let depth = 0, name, begin;
  for (const { 0: token, index } of text.matchAll(TOKEN)) {
    if (depth === 1 && (token === "," || token === "}")) {
      if (name !== undefined) found.set(name, text.slice(begin, index).trim());
      name = undefined;
    } else if (depth === 1 && name === undefined) name = JSON.parse(token);
    else if (depth === 1 && token === ":") begin = index + 1;
    depth += opens(token) - closes(token);
  }
  return found;
}

/** The reverse of `members`. A value may itself be a Map. */
export const objectText = (map) =>
  `{${[...map].map(([name, value]) => `${JSON.stringify(name)}:${value instanceof Map ? objectText(value) : value}`)}}`;

/** Indented and coloured, with every token as it was. */
export function jsonBlock(text) {
  const tokens = text.match(TOKEN);
  const block = h("pre.code", { tabindex: 0 });
  if (text.length > LONGEST_COLOURED) {
    block.append(text);
    return block;
  }
  let depth = 0;
  tokens.forEach((token, n) => {
    const before = tokens[n - 1];
    depth -= closes(token);
    if (opens(before) !== closes(token) || before === ",") block.append(`\n${"  ".repeat(depth)}`);
    if (before === ":") block.append(" ");
    const kind = token[0] !== '"' ? "literal" : tokens[n + 1] === ":" ? "key" : "string";
    block.append("{}[],:".includes(token) ? token : h(`span.${kind}`, token));
    depth += opens(token);
  });
  return block;
}
