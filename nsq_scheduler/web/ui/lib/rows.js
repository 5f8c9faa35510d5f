// A list that changes while someone reads one of its rows.

import { h, slot } from "./dom.js";

/**
 * Only the rows whose data changed are drawn again. A row that is open stays when it drops out of the
 * list, until it is closed or `scope`, the filter and the page, changes.
 */
export function rowList(selector) {
  const element = h(selector);
  const rows = new Map();
  const scrollers = () => [...element.querySelectorAll("[data-scrolls]")];
  let shownScope;

  /** `items` are [key, data]. */
  element.show = (scope, items, draw) => {
    const [keys, isSameList] = [new Set(items.map(([key]) => key)), JSON.stringify(scope) === shownScope];
    const scrolled = new Map(scrollers().map((each) => [each.dataset.scrolls, each.scrollTop]));
    shownScope = JSON.stringify(scope);
    for (const [key, row] of rows) {
      row.classList.toggle("left", !keys.has(key));
      if (keys.has(key) || (isSameList && row.querySelector("details[open]"))) continue;
      row.remove();
      rows.delete(key);
    }
    let next = element.firstChild;
    for (const [key, data] of items) {
      if (!rows.has(key)) rows.set(key, slot("li"));
      const row = rows.get(key);
      row.show(data, draw);
      while (row.isConnected && next?.matches(".left")) next = next.nextSibling;
      if (row === next) next = row.nextSibling;
      else element.insertBefore(row, next);
    }
    for (const each of scrollers()) {
      const top = scrolled.get(each.dataset.scrolls);
      if (top && top !== each.scrollTop) each.scrollTop = top;
    }
  };
  return element;
}
