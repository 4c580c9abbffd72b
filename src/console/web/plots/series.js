import { svg } from "../lib/dom.js";
import { number, span } from "../lib/format.js";
import { localTime } from "../lib/plant-time.js";
import { toned } from "../parts/basics.js";
import { plot, readout, text, timeAxis, valueAxis } from "./frame.js";
import { extent, linear, valueTicks } from "./scale.js";
import { inPixels, runsOf, stacked, statesOf } from "./trace.js";

/** @import { Area, Key } from "./frame.js" */
/** @import { Interval, Sample, Stretch } from "./trace.js" */

/**
 * @typedef {object} Series
 * @property {Sample[]} samples
 * @property {Interval[]} intervals
 * @property {number[]} range
 * @property {number} period The length that a sample sums up, or 0.
 * @property {import("../lib/plant-time.js").Zone} zone
 * @property {number[][]} repeated The repeated hours.
 * @property {number} [heldFrom] The last reading of a device that reports on change.
 */

/** @type {Record<string, Key>} */
const KEYS = {
  measured: { name: "Measured", tone: "teal", mark: "line" },
  mean: { name: "Mean", tone: "teal", mark: "line" },
  spread: { name: "Least to most", tone: "teal", mark: "wash" },
  bridged: { name: "Bridged across a clock change", tone: "violet", mark: "dashed" },
  outage: { name: "Outage", tone: "rose", mark: "wash" },
  no_data: { name: "No data", tone: "slate", mark: "wash" },
  held: { name: "Held since the last reading, not confirmed", tone: "slate", mark: "dashed" },
  repeated: { name: "Repeated hour", tone: "blue", mark: "line" },
  suspect: { name: "Suspect interval", tone: "amber", mark: "ring" },
  assumed: { name: "Pass assumed", tone: "blue", mark: "ring" },
};
/** Room for the longest value on any axis, so that all plots share one time scale. */
const LEFT = 72;
const MOST_STATES_NAMED = 12;
/** Anything thinner is overlooked. */
const LEAST_PIXELS = 3;

/**
 * @param {number[]} range
 * @param {Area} area
 * @returns {(ms: number) => number} Held inside the plot.
 */
const timeScale =
  (range, { left, right }) =>
  (ms) =>
    Math.min(Math.max(linear(range, [left, right])(ms), left), right);

/**
 * @param {Stretch[]} stretches
 * @param {(ms: number) => number} x
 * @param {{ top: number, bottom: number }} area
 * @param {string} style
 * @param {string} tone
 */
const bands = (stretches, x, { top, bottom }, style, tone) =>
  inPixels(stretches, x).map(([left, right]) => {
    const styles = right - left < LEAST_PIXELS ? `${style} thin` : style;
    return svg("rect", { class: styles, ...toned(tone), x: left, y: top, width: right - left, height: bottom - top });
  });

/**
 * What lies behind every plot of a device, and its keys.
 * @param {Series} series
 */
function background({ intervals, repeated, range, zone, heldFrom = Infinity }) {
  const [outages, unknown] = ["outage", "no_data"].map((kind) => intervals.filter((it) => it.kind === kind));
  const hours = repeated.map(([from, to]) => ({ from, to }));
  const held = intervals
    .filter(({ to }) => to > heldFrom)
    .map(({ from, to }) => ({ from: Math.max(from, heldFrom), to }));
  return {
    keys: [
      outages.length > 0 && KEYS.outage,
      unknown.length > 0 && KEYS.no_data,
      held.length > 0 && KEYS.held,
      hours.length > 0 && KEYS.repeated,
    ],
    /**
     * @param {Area} area
     * @param {(ms: number) => number} x
     */
    shapes: (area, x) => [
      ...bands(unknown, x, area, "wash no-data", KEYS.no_data.tone),
      ...bands(held, x, area, "held", KEYS.held.tone),
      ...bands(outages, x, area, "wash outage", KEYS.outage.tone),
      ...bands(hours, x, { top: area.bottom + 1, bottom: area.bottom + 5 }, "bar repeated", KEYS.repeated.tone),
      timeAxis(area, range, x, zone),
    ],
  };
}

/** @param {number} value */
const shown = (value) => number(Number(value.toPrecision(8)));

/**
 * @param {Series} series
 * @param {string} name A signal that has at least one number.
 * @param {number[]} spanned Values that the axis always reaches, so that mere noise does not fill the plot.
 */
export function signalPlot(series, name, spanned = []) {
  const { samples, intervals, range, period, zone } = series;
  const gaps = intervals.filter(({ kind, from, to }) => ["outage", "no_data"].includes(kind) && to - from >= period);
  const runs = runsOf(samples, name, gaps, intervals.at(-1)?.to ?? range[1]);
  const known = samples.filter(({ signals }) => typeof signals[name] === "number");
  const spreads = known.flatMap(({ ms, ranges }) => (ranges?.[name] ? [{ ms, ...ranges[name] }] : []));
  const values = [...known.map(({ signals }) => Number(signals[name])), ...spreads.flatMap((it) => [it.min, it.max])];
  const ticks = valueTicks(extent([...spanned, ...values]));
  const marks = /** @type {const} */ (["suspect", "assumed"]).map((mark) => ({
    key: KEYS[mark],
    marked: known.filter((sample) => sample[mark]),
  }));
  const [behind, line] = [background(series), period ? KEYS.mean : KEYS.measured];
  const keys = [
    line,
    spreads.length > 0 && KEYS.spread,
    runs.some((run) => run.bridged) && KEYS.bridged,
    ...behind.keys,
    ...marks.map(({ key, marked }) => marked.length > 0 && key),
  ].filter((key) => key !== false);
  return plot({ label: `${name} over time`, height: 200, left: LEFT, keys }, (area) => {
    const [x, y] = [timeScale(range, area), linear(extent(ticks), [area.bottom, area.top])];
    const lines = runs.map(({ bridged, points }) =>
      svg("path", {
        class: bridged ? "trace dashed" : "trace",
        ...toned(bridged ? KEYS.bridged.tone : line.tone),
        d: `M${points.map(([ms, value]) => `${x(ms).toFixed(1)} ${y(value).toFixed(1)}`).join("L")}h0`,
      }),
    );
    const spread = spreads.map(({ ms, min, max }) => {
      const [left, right] = [x(ms - period / 2).toFixed(1), x(ms + period / 2).toFixed(1)];
      return `M${left} ${y(min).toFixed(1)}V${y(max).toFixed(1)}H${right}V${y(min).toFixed(1)}z`;
    });
    const rings = marks.flatMap(({ key, marked }) =>
      marked.map(({ ms, signals }) =>
        svg("circle", { class: "point ring", ...toned(key.tone), cx: x(ms), cy: y(Number(signals[name])), r: 3.5 }),
      ),
    );
    const bridges = intervals.filter(({ kind }) => kind === "bridged");
    /** @param {number} pointer */
    const describe = (pointer) => {
      const { ms, bridged, signals, ranges } = known.reduce((best, it) =>
        Math.abs(x(it.ms) - pointer) < Math.abs(x(best.ms) - pointer) ? it : best,
      );
      /** @type {[Key, string][]} */
      const rows = [[bridged ? KEYS.bridged : line, shown(Number(signals[name]))]];
      if (ranges?.[name]) rows.push([KEYS.spread, `${shown(ranges[name].min)} to ${shown(ranges[name].max)}`]);
      return readout(localTime(ms - period / 2, zone), rows);
    };
    return {
      shapes: [
        valueAxis(area, ticks, y, name),
        ...behind.shapes(area, x),
        ...bands(bridges, x, area, "bridge", KEYS.bridged.tone),
        spread.length > 0 && svg("path", { class: "spread", ...toned(line.tone), d: spread.join("") }),
        ...lines,
        ...rings,
      ],
      readout: describe,
    };
  });
}

/**
 * @param {Series} series Its intervals are those of this signal.
 * @param {string} name
 */
export function statePlot(series, name) {
  const { intervals, range, zone } = series;
  const [states, behind] = [statesOf(intervals), background(series)];
  const named = states
    .slice(0, MOST_STATES_NAMED)
    .map(({ value, total, tone }) => ({ name: `${value}, ${span(total)}`, tone }));
  const keys = [...named, ...behind.keys].filter((key) => key !== false);
  const order = states.toSorted((one, other) => Number(one.running) - Number(other.running));
  return plot({ label: `${name} over time`, height: 84, left: LEFT, keys }, (area) => {
    const x = timeScale(range, area);
    /** @param {number} pointer */
    const describe = (pointer) => {
      const near = intervals.filter(({ from, to }) => x(from) - 2 <= pointer && pointer <= x(to) + 2);
      const [found] = near.sort((one, other) => one.to - one.from - (other.to - other.from));
      if (!found) return null;
      const state = states.find(({ value }) => value === found.value);
      const key = state
        ? { name: state.value, tone: state.tone }
        : (KEYS[found.kind] ?? { name: "Not sent yet", tone: "slate" });
      return readout(localTime(found.from, zone), [[key, span(found.to - found.from)]]);
    };
    const y = linear([0, 1], [area.top, area.bottom]);
    const stretches = order.map((state) => state.stretches);
    const bars = stacked(stretches, x, LEAST_PIXELS / (area.bottom - area.top)).map((boxes, at) => {
      const outlines = boxes.map(([left, right, top, bottom]) => `M${left} ${y(top)}H${right}V${y(bottom)}H${left}z`);
      return svg("path", { class: "bar", ...toned(order[at].tone), d: outlines.join("") });
    });
    return { shapes: [text(0, 11, name), ...bars, ...behind.shapes(area, x)], readout: describe };
  });
}
