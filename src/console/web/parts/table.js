import { fill, h } from "../lib/dom.js";
import { counted } from "../lib/format.js";
import { muted } from "./basics.js";
import { badFilter, task } from "./states.js";

/** @import { Child } from "../lib/dom.js" */

/**
 * @template Row
 * @typedef {[head: Child, cell: (row: Row) => Child, style?: "number" | "tight" | "wide"]} Column
 */

/** Marks the control that a click on its row, or Enter, works. */
export const OPENS = { "data-opens": true };

/** @param {MouseEvent} event */
function openRow(event) {
  const target = /** @type {HTMLElement} */ (event.target);
  if (target.closest("a, button, input, label") || getSelection()?.toString()) return;
  /** @type {HTMLElement | null | undefined} */
  const opener = target.closest("tr")?.querySelector("[data-opens]");
  opener?.click();
}

/**
 * @template Row
 * @param {Row} row
 * @param {Column<Row>[]} columns
 */
function tableRow(row, columns) {
  const cells = columns.map(([, cell, style]) => h("td", { class: style }, cell(row)));
  const opens = cells.some((cell) => cell.querySelector("[data-opens]"));
  return h("tr", opens ? { "data-row": true, tabindex: -1, onclick: openRow } : {}, cells);
}

/**
 * @template Row
 * @param {Row[]} rows
 * @param {Column<Row>[]} columns
 * @param {"scrolls" | ""} style
 */
export function table(rows, columns, style = "") {
  const head = h(
    "tr",
    {},
    columns.map(([name, , style]) => h(name ? "th" : "td", { class: style }, name)),
  );
  const body = h(
    "tbody",
    {},
    rows.map((row) => tableRow(row, columns)),
  );
  return h("div", { class: `table ${style}`, tabindex: 0 }, h("table", {}, h("thead", {}, head), body));
}

/**
 * A table over one of the API's lists, which grows by a page at a time.
 * @template Row
 * @param {(cursor?: string) => Promise<{ items: Row[], next_cursor?: string | null, has_more: boolean }>} load
 * @param {Column<Row>[]} columns
 * @param {Child} whenEmpty
 * @param {"scrolls" | ""} style
 */
export async function pagedTable(load, columns, whenEmpty, style = "") {
  const first = await load().catch(badFilter);
  if (first instanceof Node) return first;
  let page = first;
  if (!page.items.length) return whenEmpty;
  const shown = table(page.items, columns, style);
  const body = /** @type {HTMLElement} */ (shown.querySelector("tbody"));
  const foot = h("footer", { class: "actions" });
  const more = async () => {
    page = await load(page.next_cursor ?? undefined);
    body.append(...page.items.map((row) => tableRow(row, columns)));
    showFoot();
  };
  const showFoot = () => {
    foot.hidden = !page.has_more;
    fill(
      foot,
      muted(`The first ${counted(body.children.length, "row")}`),
      task("Show more", more, { "data-key": "m" }),
    );
  };
  showFoot();
  return [shown, foot];
}
