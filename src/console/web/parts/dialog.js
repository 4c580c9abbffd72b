import { h } from "../lib/dom.js";
import { button } from "./basics.js";

/**
 * @param {string} title
 * @param {import("../lib/dom.js").Child} content
 */
export function openDialog(title, content) {
  const close = button("×", closeDialogs, { class: "quiet close", "aria-label": "Close" });
  /** @type {HTMLDialogElement} */
  const dialog = h(
    "dialog",
    { "aria-label": title, onclose: () => dialog.remove() },
    h("h2", {}, title),
    content,
    close,
  );
  document.body.append(dialog);
  dialog.showModal();
}

export function closeDialogs() {
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
}
