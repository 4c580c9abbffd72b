// The tick boxes of a list of entries, and the bar of actions that shows while any is ticked.

import { h } from "../lib/dom.js";
import { number } from "../lib/format.js";
import { actions, button } from "./basics.js";

/** @typedef {Api<"DeadLetter">} Entry */

const MOST_SELECTED = 1000;

/**
 * The ticks of the list that was shown last, so that they are still there after Back or a refresh.
 * @type {{ list: string, ids: Set<string>, rows: number }}
 */
let kept = { list: "", ids: new Set(), rows: 0 };

addEventListener("signedout", () => (kept = { list: "", ids: new Set(), rows: 0 }));

/**
 * @param {string} list Names the list and its filters.
 * @param {(chosen: () => Entry[]) => import("../lib/dom.js").Part[]} controls
 */
export function selection(list, controls) {
  if (kept.list !== list) kept = { list, ids: new Set(), rows: 0 };
  const ticks = kept;
  /** @type {{ box: HTMLInputElement, entry: Entry }[]} */
  const rows = [];
  let lastClicked = -1;
  const chosen = () => rows.filter(({ box }) => box.checked).map(({ entry }) => entry);
  const count = h("strong");
  const show = () => {
    const ticked = chosen().length;
    count.textContent = `${number(ticked)} selected`;
    bar.hidden = ticked === 0;
    all.checked = ticked > 0;
    all.indeterminate = ticked > 0 && ticked < rows.length;
  };
  /**
   * @param {typeof rows} range
   * @param {boolean} checked
   */
  const set = (range, checked) => {
    for (const { box } of range) box.checked = checked;
    for (const { box } of rows.filter(({ box }) => box.checked).slice(MOST_SELECTED)) box.checked = false;
    ticks.ids = new Set(chosen().map((entry) => entry.dlq_id));
    ticks.rows = rows.findLastIndex(({ box }) => box.checked) + 1;
    show();
  };
  const hint = "Select all that are shown";
  /** @type {HTMLInputElement} */
  const all = h("input", {
    type: "checkbox",
    "aria-label": hint,
    "data-key": "a",
    "data-hint": hint,
    onchange: () => set(rows, all.checked),
  });
  const clear = () => set(rows, false);
  const bar = h(
    "div",
    { class: "bulk", hidden: true },
    count,
    actions(controls(chosen), button("Clear the selection", clear, { class: "quiet", "data-key": "Escape" })),
  );
  /** @param {Entry} entry */
  const boxFor = (entry) => {
    const at = rows.length;
    /** @param {MouseEvent} event */
    const onclick = (event) => {
      const other = event.shiftKey && lastClicked >= 0 ? lastClicked : at;
      set(rows.slice(Math.min(at, other), Math.max(at, other) + 1), box.checked);
      lastClicked = at;
    };
    const checked = ticks.ids.has(entry.dlq_id);
    /** @type {HTMLInputElement} */
    const box = h("input", { type: "checkbox", "aria-label": `Select entry ${entry.dlq_id}`, checked, onclick });
    rows.push({ box, entry });
    if (checked) show();
    return h("label", { class: "tick" }, box);
  };
  return {
    bar,
    clear,
    column: /** @type {import("./table.js").Column<Entry>} */ ([all, boxFor, "tight"]),
    /** The size of a first page that reaches the last tick. */
    limit: ticks.rows > 100 ? Math.min(ticks.rows + 100, 5000) : undefined,
  };
}
