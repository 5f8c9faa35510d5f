// Builds elements. Strings only ever become text nodes or attribute values, never markup.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value === true) element.setAttribute(name, "");
    else if (value !== false && value != null) element.setAttribute(name, value);
  }
  element.append(...present(children));
  return element;
}

const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

/** `h("td.muted", {title}, child, ...)`. The attributes are optional; false and null are skipped. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.classList.add(...classes);
  return fill(element, children[0]?.constructor === Object ? children.shift() : {}, children);
}

export const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** A part of a page that is redrawn only when its data changes, and keeps the keyboard's place. */
export function slot(selector = "div") {
  const element = h(selector);
  const stops = () => [...element.querySelectorAll("a, button, summary")];
  const name = (stop) => stop.dataset.key ?? stop.getAttribute("href") ?? stop.textContent;
  let shown;
  element.show = (data, draw) => {
    const key = JSON.stringify(data);
    if (key === shown) return;
    shown = key;
    const focused = stops().find((stop) => stop === document.activeElement);
    const opened = stops().filter((stop) => stop.parentElement.open).map(name);
    element.replaceChildren(...present([draw(data)]));
    for (const stop of stops()) if (opened.includes(name(stop))) stop.parentElement.open = true;
    if (focused) (stops().find((stop) => name(stop) === name(focused)) ?? stops()[0])?.focus({ preventScroll: true });
  };
  return element;
}

export const card = (title, content, aside) =>
  h("section.card", h("header", h("h2", title), aside), content);

export const badge = (state, words = state) => h(`span.badge.${state}`, words);

/** Claims that hold only while the scheduler answers, and what stands in for them otherwise. */
export const whileAnswering = (claims, instead) => [h("span.answering", claims), h("span.silent", badge("unknown", instead))];

export const empty = (...words) => h("p.empty", words);

export const table = (heads, rows, selector = "table") =>
  h(
    selector,
    h("thead", h("tr", heads.map((head) => h("th", { scope: "col" }, head)))),
    h("tbody", rows.map((row) => h("tr", row.map((cell, n) => h("td", { "data-label": heads[n] }, cell))))),
  );

export const facts = (pairs) =>
  h("dl", pairs.filter(([, value]) => value || value === 0).map(([name, value]) => [h("dt", name), h("dd", value)]));

let toastTimer;
export function toast(text, failed = false) {
  const element = document.getElementById("toast");
  element.textContent = text;
  element.classList.toggle("failed", failed);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => element.replaceChildren(), failed ? 8000 : 3000 + 50 * text.length);
}

/** A button that changes something. It does one thing at a time, and says so if that fails. */
export function actionButton(selector, label, act, key) {
  const onclick = async () => {
    if (button.ariaBusy) return;
    button.ariaBusy = "true";
    try {
      await act();
    } catch (error) {
      toast(error.message, true);
    }
    button.ariaBusy = null;
  };
  const button = h(`${selector}.writes`, { onclick, "data-key": key }, label);
  return button;
}

export const labelled = (label, input) => h("label.field", h("span", label), input);
