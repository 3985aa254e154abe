// @ts-check
// Asks before an action. A dialog stands outside the page, so redrawing the page never loses what is typed in it.

import { el, fill } from "./dom.js";
import { attempt } from "./parts.js";

/**
 * Shows `contents`, and runs `action` when the person chooses `verb`. If it fails, the dialog stays open and says why.
 * `onDone` is given what `action` resolves to.
 */
export function openDialog({ title, verb, isDestructive = false, action, onDone }, ...contents) {
  const button = el(isDestructive ? "button.danger" : "button.primary", verb);
  const back = el("button", { type: "button", onclick: () => dialog.close() }, "Go back");
  const outcome = el("div");
  function onsubmit(event) {
    event.preventDefault();
    attempt(button, outcome, async () => {
      const result = await action();
      dialog.close();
      onDone(result);
    });
  }
  const dialog = el(
    "dialog",
    { "aria-label": title, onclose: () => dialog.remove() },
    el("form.stack.tight", { onsubmit }, el("h2", title), contents, outcome, el("div.row.end", back, button)),
  );
  document.body.append(dialog);
  dialog.showModal();
}

export function closeDialogs() {
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
}

/** A place for the result of a page's last action, and the `onDone` that fills it and calls `refresh`. */
export function outcomeOf(refresh) {
  const outcome = el("div", { role: "status" });
  function onDone(result) {
    fill(outcome, result);
    // A conflict must be seen even by someone who acted far down the page.
    if (outcome.querySelector(".caution")) outcome.scrollIntoView({ block: "nearest" });
    refresh();
  }
  return { outcome, onDone };
}
