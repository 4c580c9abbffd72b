// A control with `data-key` is worked by that key. The help lists what is on the page, so it cannot go stale.

import { openDialog } from "../parts/dialog.js";
import { h } from "./dom.js";

const SEQUENCE_MS = 1500;

/** @param {string} selector */
const all = (selector) => [.../** @type {NodeListOf<HTMLElement>} */ (document.querySelectorAll(selector))];

const controls = () =>
  all("[data-key]:not(:disabled)").filter((control) => control.checkVisibility() && !control.closest("[inert]"));

/** @param {number} step */
function moveAmongRows(step) {
  const rows = all("[data-row]");
  const at = rows.findIndex((row) => row.contains(document.activeElement));
  rows[at < 0 ? 0 : at + step]?.focus();
}

/** @param {string} selector */
function clickInRow(selector) {
  /** @type {HTMLElement | null | undefined} */
  const control = document.activeElement?.closest("[data-row]")?.querySelector(selector);
  control?.click();
}

/** @type {Record<string, { hint: string, needs: string, act: () => void }>} */
const ROW_KEYS = {
  j: { hint: "Next row", needs: "[data-row]", act: () => moveAmongRows(1) },
  k: { hint: "Previous row", needs: "[data-row]", act: () => moveAmongRows(-1) },
  x: { hint: "Select the row", needs: "[data-row] input", act: () => clickInRow("input") },
  Enter: { hint: "Open the row", needs: "[data-row]", act: () => clickInRow("[data-opens]") },
};

export function showHelp() {
  /** @param {string} place */
  const within = (place) =>
    controls()
      .filter((control) => control.closest(place))
      .map((control) => [control.dataset.key ?? "", control.dataset.hint ?? control.textContent ?? ""]);
  const forRows = Object.entries(ROW_KEYS).filter(([, { needs }]) => all(needs).length);
  const groups = {
    "On this page": [...forRows.map(([key, { hint }]) => [key, hint]), ...within("main")],
    Anywhere: [...within("aside"), ["Esc", "Leave a field or a dialog"]],
  };
  const lists = Object.entries(groups).map(([title, keys]) =>
    h(
      "section",
      {},
      h("h3", {}, title),
      keys.map(([key, hint]) =>
        h(
          "p",
          {},
          h("span", {}, hint),
          key.split(" ").map((part) => h("kbd", {}, part)),
        ),
      ),
    ),
  );
  openDialog("Keyboard", h("div", { class: "key-help" }, lists));
}

export function listenForKeys() {
  let prefixedAt = -Infinity;
  addEventListener("keydown", (event) => {
    const target = /** @type {HTMLElement} */ (event.target);
    if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open]")) return;
    if (target.matches("input:not([type=checkbox], [type=radio]), textarea, select")) {
      if (event.key === "Escape") target.blur();
      return;
    }
    if (event.key === "Enter" && !target.matches("[data-row]")) return;
    const key = event.timeStamp - prefixedAt < SEQUENCE_MS ? `g ${event.key}` : event.key;
    prefixedAt = key === "g" ? event.timeStamp : -Infinity;
    const control = controls().find((it) => it.dataset.key === key);
    if (!control && !Object.hasOwn(ROW_KEYS, key)) return;
    event.preventDefault();
    if (control?.matches("input:not([type=checkbox]), select")) control.focus();
    else if (control) control.click();
    else ROW_KEYS[key].act();
  });
}
