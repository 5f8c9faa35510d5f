// A question above the page.

import { h, toast } from "./dom.js";

export const DOUBT = "It may have gone through. Sending it again is safe.";
let opened = 0;

/**
 * Stays open until `act` has succeeded, so that a failure shows beside what was typed. What `act`
 * returns is announced. Resolves to whether it succeeded.
 *
 * It opens at once, so that a slow link cannot change what it is about. It can be confirmed only after
 * `prepare(isOpen)` has given {title, verb, details}, or not at all if that throws.
 */
export function dialog({ title, subject, content, verb, prepare, act = () => {}, danger = false }) {
  const failure = h("p.error", { role: "alert" });
  const confirm = h(danger ? "button.danger" : "button.primary", { disabled: Boolean(prepare) }, verb);
  const heading = h("h2", { id: `dialog-${++opened}` }, title);
  const waiting = prepare && h("p.note", "Looking…");

  function show(found) {
    heading.textContent = found.title ?? title;
    confirm.textContent = found.verb ?? verb;
    waiting.replaceWith(h("div.stack", found.details));
    confirm.disabled = false;
  }

  async function onsubmit(event) {
    event.preventDefault();
    if (confirm.ariaBusy) return;
    confirm.ariaBusy = "true";
    failure.textContent = "";
    try {
      const outcome = await act();
      element.close("done");
      if (outcome) toast(outcome);
    } catch (error) {
      failure.textContent = error.leavesDoubt ? `${error.message} ${DOUBT}` : error.message;
      if (!element.open) toast(`${heading.textContent} ${failure.textContent}`, true);
    }
    confirm.ariaBusy = null;
  }

  const close = h("button", { type: "button", onclick: () => element.close() }, "Close");
  const element = h("dialog", { "aria-labelledby": heading.id }, h("form", { onsubmit }, heading, subject, waiting, content, failure, h("div.buttons", close, confirm)));
  document.body.append(element);
  element.showModal();
  prepare?.(() => element.open).then(show, (error) => waiting.replaceWith(h("p.error", { role: "alert" }, error.message)));
  return new Promise((resolve) => {
    element.addEventListener("close", () => {
      element.remove();
      resolve(element.returnValue === "done");
    });
  });
}

export function closeDialogs() {
  for (const element of document.querySelectorAll("dialog")) element.close();
}
