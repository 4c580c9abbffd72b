import { h, svg } from "../lib/dom.js";
import { number, shortDay, sum } from "../lib/format.js";
import { toned } from "../parts/basics.js";
import { legend, plot, readout, text, valueAxis } from "./frame.js";
import { everyDay, extent, linear, valueTicks } from "./scale.js";

/** @import { Key } from "./frame.js" */
/** @typedef {Key & { values: Map<string, number> }} Series */

const WIDEST_COLUMN = 44;

/**
 * Sums rows into one series.
 * @template Row
 * @param {Key} key
 * @param {Row[]} rows
 * @param {(row: Row) => [category: string, value: number]} read
 * @returns {Series}
 */
export function seriesOf(key, rows, read) {
  const values = new Map();
  for (const [category, value] of rows.map(read)) values.set(category, (values.get(category) ?? 0) + value);
  return { ...key, values };
}

/**
 * Stacked columns. What is negative hangs below the axis.
 * @param {{ label: string, unit: string, categories: string[], name?: (category: string) => string, height?: number }} options
 * @param {Series[]} series
 */
export function columnPlot({ label, unit, categories, name = String, height = 220 }, series) {
  const stacks = categories.map((category) => {
    const ends = [0, 0];
    return series.flatMap((key) => {
      const value = key.values.get(category) ?? 0;
      const side = Number(value > 0);
      return value ? [{ key, value, from: ends[side], to: (ends[side] += value) }] : [];
    });
  });
  const ticks = valueTicks(extent([0, ...stacks.flat().map(({ to }) => to)]), 5, 1);
  return plot({ label, height, keys: series }, (area) => {
    const y = linear(extent(ticks), [area.bottom, area.top]);
    const step = (area.right - area.left) / categories.length;
    const width = Math.min(step * 0.72, WIDEST_COLUMN);
    const labelEvery = Math.ceil((name(categories[0]).length * 7 + 18) / step);
    const columns = stacks.map((stack, at) => {
      const middle = area.left + step * (at + 0.5);
      const bars = stack.map(({ key, from, to }) =>
        svg("rect", {
          class: "bar",
          ...toned(key.tone),
          x: middle - width / 2,
          y: Math.min(y(from), y(to)),
          width,
          height: Math.max(Math.abs(y(to) - y(from)), 1),
        }),
      );
      const lane = { class: "lane", x: middle - step / 2, y: area.top, width: step, height: area.bottom - area.top };
      return svg(
        "g",
        {},
        svg("rect", lane),
        bars,
        at % labelEvery === 0 && text(middle, area.bottom + 19, name(categories[at]), "middle"),
      );
    });
    return {
      shapes: [valueAxis(area, ticks, y, unit), ...columns],
      readout(x) {
        const at = Math.floor((x - area.left) / step);
        return (
          stacks[at] &&
          readout(
            categories[at],
            stacks[at].map(({ key, value }) => [key, number(Number(value.toPrecision(12)))]),
          )
        );
      },
    };
  });
}

/**
 * @param {{ label: string, unit: string, height?: number }} options
 * @param {Series[]} series By `YYYY-MM-DD`.
 */
export function dayPlot(options, series) {
  const categories = everyDay(series.flatMap(({ values }) => [...values.keys()]));
  return columnPlot({ ...options, categories, name: (day) => shortDay(Date.parse(day)) }, series);
}

/**
 * One stacked bar a row, each part a link.
 * @param {{ name: import("../lib/dom.js").Child, parts: { key: Key, value: number, to: string }[] }[]} rows
 * @param {Key[]} keys
 */
export function rankedBars(rows, keys) {
  const totals = rows.map(({ parts }) => sum(parts.map(({ value }) => value)));
  const bars = rows.map(({ name, parts }, at) => {
    const links = parts.map(({ key, value, to }) => {
      const title = `${key.name}: ${number(value)}`;
      return h("a", {
        href: to,
        title,
        "aria-label": title,
        "--share": value / Math.max(...totals),
        ...toned(key.tone),
      });
    });
    return [h("span", {}, name), h("div", {}, links), h("b", {}, number(totals[at]))];
  });
  return h("figure", { class: "plot" }, h("div", { class: "ranked" }, bars), legend(keys));
}
