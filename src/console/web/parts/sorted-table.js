// A table of rows that are all at hand. Its order and its page are kept in the link, so Back shows the same rows.

import { fill, h } from "../lib/dom.js";
import { number } from "../lib/format.js";
import { href, parseRoute } from "../lib/route.js";
import { button, muted } from "./basics.js";
import { table } from "./table.js";

/** @import { Child } from "../lib/dom.js" */

/**
 * A column with a `key` sorts. It starts with the least, or with the most if it `descends`.
 * @template Row
 * @typedef {object} SortedColumn
 * @property {string} head
 * @property {string} name
 * @property {(row: Row) => Child} cell
 * @property {(row: Row) => string | number | null | undefined} [key]
 * @property {"number" | "tight" | "wide"} [style]
 * @property {boolean} [descends]
 */

/** press-2 comes before press-10. */
const NAMES = new Intl.Collator("en", { numeric: true });

/**
 * Rows with no value come last either way.
 * @template Row
 * @param {Row[]} rows
 * @param {SortedColumn<Row>["key"]} key
 * @param {boolean} descends
 */
export function sortedBy(rows, key, descends) {
  return rows.toSorted((one, other) => {
    const [a, b] = [key?.(one) ?? null, key?.(other) ?? null];
    if (a === null || b === null) return Number(a === null) - Number(b === null);
    return (typeof a === "number" ? a - Number(b) : NAMES.compare(a, String(b))) * (descends ? -1 : 1);
  });
}

/**
 * `sort` is a column's name, with a `-` in front for the most first.
 * @template Row
 * @param {Row[]} rows
 * @param {SortedColumn<Row>[]} columns
 * @param {{ sort: string, rowsAPage: number }} usual
 */
export function sortedTable(rows, columns, usual) {
  const place = h("div", { class: "later" });
  /**
   * @param {import("../lib/route.js").Query} changes
   * @param {string} [focus]
   */
  const show = (changes, focus) => {
    const route = parseRoute(location.hash);
    if (focus) history.replaceState(history.state, "", href(route.page, { ...route.params, ...changes }));
    const { sort = usual.sort, page = "1" } = parseRoute(location.hash).params;
    const [by, descends] = [columns.find(({ name }) => name === sort.replace(/^-/, "")), sort.startsWith("-")];
    const pages = Math.ceil(rows.length / usual.rowsAPage);
    const current = Math.min(Math.max(Math.floor(Number(page)) || 1, 1), pages);
    const first = (current - 1) * usual.rowsAPage;
    const shown = sortedBy(rows, by?.key, descends).slice(first, first + usual.rowsAPage);
    /** @param {SortedColumn<Row>} column */
    const head = (column) => {
      const next = (column === by ? !descends : column.descends) ? `-${column.name}` : column.name;
      const attributes = { class: "sorts", name: column.name };
      return column.key
        ? button(column.head, () => show({ sort: next, page: "" }, column.name), attributes)
        : column.head;
    };
    /** @type {[label: string, key: string, page: number][]} */
    const turns = [
      ["Previous", "[", current - 1],
      ["Next", "]", current + 1],
    ];
    const foot = h(
      "footer",
      { class: "actions" },
      muted(`${number(first + 1)} to ${number(first + shown.length)} of ${number(rows.length)}`),
      turns.map(([label, key, to]) =>
        button(label, () => show({ page: to }, label), {
          name: label,
          "data-key": key,
          disabled: to < 1 || to > pages,
        }),
      ),
    );
    fill(
      place,
      table(
        shown,
        columns.map((column) => [head(column), column.cell, column.style]),
      ),
      pages > 1 && foot,
    );
    /** @param {string | undefined} name */
    const control = (name) => [...place.querySelectorAll("button")].find((it) => it.name === name);
    control(by?.name)?.parentElement?.setAttribute("aria-sort", descends ? "descending" : "ascending");
    control(focus)?.focus({ preventScroll: true });
  };
  show({});
  return place;
}
