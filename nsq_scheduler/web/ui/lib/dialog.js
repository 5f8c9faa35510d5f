// A question above the page.

import { h, toast } from "./dom.js";

export const DOUBT = "It may have gone through. Sending it again is safe.";

/**
 * Stays open until `act` has succeeded, so that a failure shows beside what was typed. What `act`
 * returns is announced. Resolves to whether it succeeded.
 */
export function dialog({ title, content, verb, act = () => {}, danger = false }) {
  const failure = h("p.error", { role: "alert" });
  const confirm = h(danger ? "button.danger" : "button.primary", verb);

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
      if (!element.open) toast(`${title} ${failure.textContent}`, true);
    }
    confirm.ariaBusy = null;
  }

  const close = h("button", { type: "button", onclick: () => element.close() }, "Close");
  const element = h("dialog", { "aria-label": title }, h("form", { onsubmit }, h("h2", title), content, failure, h("div.buttons", close, confirm)));
  document.body.append(element);
  element.showModal();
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
