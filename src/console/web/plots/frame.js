// What all plots share: drawing at the width they are given, axes, legends and the readout under the pointer.

import { fill, h, svg } from "../lib/dom.js";
import { toned } from "../parts/basics.js";
import { tickLabels, timeTicks } from "./scale.js";

/** @import { Child } from "../lib/dom.js" */
/** @typedef {{ left: number, right: number, top: number, bottom: number }} Area */
/** @typedef {{ name: string, tone: string, mark?: "line" | "dashed" | "ring" | "dot" | "wash" }} Key */
/** @typedef {{ shapes: Child, readout?: (x: number) => Child }} Drawing */

const PIXELS_A_TIME_TICK = 80;

/** @param {Key} key */
const keyLabel = ({ name, tone, mark }) => h("span", { class: `key ${mark ?? ""}`, ...toned(tone) }, name);

/** @param {Key[]} keys */
export const legend = (keys) => h("div", { class: "legend" }, keys.map(keyLabel));

/**
 * @param {string} title
 * @param {[Key, string][]} rows
 */
export const readout = (title, rows) =>
  [h("strong", {}, title), rows.map(([key, value]) => h("p", {}, keyLabel(key), h("b", {}, value)))].flat();

/**
 * @param {{ label: string, height: number, keys?: Key[], left?: number, top?: number }} options
 * @param {(area: Area) => Drawing} draw
 */
export function plot({ label, height, keys = [], left = 52, top = 24 }, draw) {
  const canvas = svg("svg", { height, role: "img", "aria-label": label });
  const tip = h("div", { class: "tip", hidden: true });
  const figure = h("figure", { class: "plot" }, canvas, tip, keys.length > 0 && legend(keys));
  /** @type {Drawing | undefined} */
  let drawing;
  new ResizeObserver(([{ contentRect }]) => {
    if (contentRect.width <= left) return;
    drawing = draw({ left, right: contentRect.width - 12, top, bottom: height - 26 });
    fill(canvas, drawing.shapes);
  }).observe(canvas);
  canvas.addEventListener("pointermove", ({ clientX }) => {
    const box = canvas.getBoundingClientRect();
    const x = clientX - box.left;
    const content = drawing?.readout?.(x);
    tip.hidden = !content;
    fill(tip, content);
    tip.style.left = `${x > box.width / 2 ? x - tip.offsetWidth - 14 : x + 14}px`;
  });
  canvas.addEventListener("pointerleave", () => (tip.hidden = true));
  return figure;
}

/**
 * @param {number} x
 * @param {number} y
 * @param {string} content
 */
export const text = (x, y, content, style = "") => svg("text", { x, y, class: style }, content);

/**
 * @param {Area} area
 * @param {number[]} ticks
 * @param {(value: number) => number} y
 * @param {string} unit
 */
export const valueAxis = ({ left, right }, ticks, y, unit) =>
  svg(
    "g",
    {},
    text(0, 11, unit),
    ticks.map((tick, at) => [
      svg("line", { class: tick ? "grid" : "axis", x1: left, x2: right, y1: y(tick), y2: y(tick) }),
      text(left - 8, y(tick) + 4, tickLabels(ticks)[at], "end"),
    ]),
  );

/**
 * @param {Area} area
 * @param {number[]} range
 * @param {(ms: number) => number} x
 * @param {string | null} [zone]
 */
export const timeAxis = ({ left, right, bottom }, range, x, zone) =>
  svg(
    "g",
    {},
    svg("line", { class: "axis", x1: left, x2: right, y1: bottom, y2: bottom }),
    text(0, bottom + 19, zone ? "Local" : "UTC"),
    timeTicks(range, (right - left) / PIXELS_A_TIME_TICK, zone).map(({ ms, label }) => [
      svg("line", { class: "axis", x1: x(ms), x2: x(ms), y1: bottom, y2: bottom + 5 }),
      text(x(ms), bottom + 19, label, "middle"),
    ]),
  );
