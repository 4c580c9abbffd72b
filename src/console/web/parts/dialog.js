import { h } from "../lib/dom.js";
import { actions, button } from "./basics.js";

/**
 * @param {string} title
 * @param {import("../lib/dom.js").Child} content
 * @param {{ wide?: boolean, hasEdits?: () => boolean }} options While it has edits, closing it asks first.
 */
export function openDialog(title, content, { wide = false, hasEdits = () => false } = {}) {
  const keep = button("Keep editing", () => (question.hidden = true));
  /** @type {HTMLElement} */
  const question = h(
    "div",
    { class: "unsaved", hidden: true },
    h("strong", {}, "Your edits are not saved."),
    actions(keep, button("Discard them", closeDialogs)),
  );
  const leave = () => {
    if (!hasEdits()) return closeDialogs();
    question.hidden = false;
    keep.focus();
  };
  // A browser lets a page refuse only the first request to close a dialog, so the key itself is taken.
  /** @param {KeyboardEvent} event */
  const onkeydown = (event) => {
    if (event.key !== "Escape" || !dialog.open) return;
    event.preventDefault();
    event.stopPropagation();
    leave();
  };
  const onclose = () => {
    removeEventListener("keydown", onkeydown, true);
    dialog.remove();
  };
  const heading = h("h2", { tabindex: -1 }, title);
  /** @type {HTMLDialogElement} */
  const dialog = h(
    "dialog",
    { "aria-label": title, class: wide && "wide", onclose },
    heading,
    question,
    content,
    button("×", leave, { class: "quiet close", "aria-label": "Close" }),
  );
  addEventListener("keydown", onkeydown, true);
  document.body.append(dialog);
  // With no field to fill, the focus would go to the last button and scroll the title out of view.
  /** @type {HTMLElement} */
  const first = dialog.querySelector("[autofocus]") ?? dialog.querySelector("input, select, textarea") ?? heading;
  first.autofocus = true;
  dialog.showModal();
  dialog.scrollTop = 0;
}

export function closeDialogs() {
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
}
