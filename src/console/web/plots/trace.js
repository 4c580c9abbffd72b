// A device's series as things to draw. No DOM here.

import { sum } from "../lib/format.js";

/**
 * A point, or the summary of a period, which is drawn at its middle.
 * @typedef {object} Sample
 * @property {number} ms
 * @property {Record<string, unknown>} signals
 * @property {Record<string, { min: number, max: number }>} [ranges]
 * @property {boolean} [bridged]
 * @property {boolean} [suspect]
 * @property {boolean} [assumed]
 * @property {boolean} [holds] Its values hold until the next ones.
 * @property {number | null} [offset] Seconds ahead of its arrival.
 */

/** @typedef {{ from: number, to: number }} Stretch */
/** @typedef {Stretch & Pick<Api<"Interval">, "kind" | "value" | "running">} Interval */

/**
 * @param {Api<"SeriesPoint">[]} points
 * @returns {Sample[]}
 */
export const samplesOf = (points) =>
  points
    .filter((point) => point.signals)
    .map((point) => ({
      ms: (Date.parse(point.utc_ts) + Date.parse(point.until ?? point.utc_ts)) / 2,
      signals: point.signals ?? {},
      ranges: /** @type {Sample["ranges"]} */ (point.ranges ?? undefined),
      bridged: point.bridged,
      suspect: point.drift_suspect,
      assumed: point.pass_assumed,
      holds: point.kind === "measured" && point.sampling === "on_change",
      offset: point.offset_s,
    }));

/**
 * @param {Api<"Interval">[]} items
 * @returns {Interval[]}
 */
export const intervalsOf = (items) =>
  items.map(({ kind, value, running, utc_ts, until }) => ({
    kind,
    value,
    running,
    from: Date.parse(utc_ts),
    to: Date.parse(until),
  }));

/**
 * The unbroken runs of one continuous signal. A bridge is a run of its own, which touches the readings at its ends.
 * @param {Sample[]} samples
 * @param {string} name
 * @param {Stretch[]} gaps In order. No line crosses one.
 * @param {number} end Where a value that holds is drawn to, if no other follows.
 */
export function runsOf(samples, name, gaps, end) {
  /** @type {{ bridged: boolean, points: number[][] }[]} */
  const runs = [];
  /** @type {{ bridged: boolean, holds: boolean, point: number[] } | null} */
  let before = null;
  let nextGap = 0;
  for (const { ms, signals, bridged = false, holds = false } of samples) {
    const value = signals[name];
    if (typeof value !== "number") continue;
    for (; (gaps[nextGap]?.from + gaps[nextGap]?.to) / 2 < ms; nextGap++) before = null;
    const [point, run] = [[ms, value], runs.at(-1)];
    const isBridge = bridged || Boolean(before?.bridged);
    if (before?.holds) run?.points.push([ms, before.point[1]]);
    if (!before || !run) runs.push({ bridged, points: [point] });
    else if (run.bridged === isBridge) run.points.push(point);
    else runs.push({ bridged: isBridge, points: [before.point, point] });
    before = { bridged, holds, point };
  }
  if (before?.holds) runs.at(-1)?.points.push([Math.min(end, gaps[nextGap]?.from ?? end), before.point[1]]);
  return runs;
}

/**
 * Stretches as left and right edges. Each is at its true place and at least a pixel wide, and those that touch are one.
 * @param {Stretch[]} stretches In order.
 * @param {(ms: number) => number} x
 */
export function inPixels(stretches, x) {
  /** @type {number[][]} */
  const bands = [];
  for (const { from, to } of stretches) {
    const [left, last] = [x(from), bands.at(-1)];
    if (last && left <= last[1]) last[1] = Math.max(last[1], x(to));
    else bands.push([left, Math.max(x(to), left + 1)]);
  }
  return bands;
}

/**
 * Shares each column of pixels between the states by their time in it, so that short stops neither vanish nor cover the
 * running time. Gives each state its boxes: left, right, and top and bottom as shares of the height.
 * @param {Stretch[][]} states From the top down.
 * @param {(ms: number) => number} x
 * @param {number} least The share that a state gets however short it was.
 */
export function stacked(states, x, least) {
  /** @type {Map<number, Map<number, number>>} */
  const columns = new Map();
  for (const [state, stretches] of states.entries())
    for (const { from, to } of stretches) {
      const [left, right] = [x(from), x(to)];
      for (let column = Math.floor(left); column < right; column++) {
        const widths = columns.get(column) ?? new Map();
        widths.set(state, (widths.get(state) ?? 0) + Math.min(right, column + 1) - Math.max(left, column));
        columns.set(column, widths);
      }
    }
  const boxes = states.map(() => /** @type {number[][]} */ ([]));
  for (const [column, widths] of [...columns].sort(([one], [other]) => one - other)) {
    const known = sum([...widths.values()]);
    const shares = [...widths].map(([state, width]) => [state, Math.max(width / known, least)]);
    const whole = sum(shares.map(([, share]) => share));
    let top = 0;
    for (const [state, share] of shares) {
      const [last, bottom] = [boxes[state].at(-1), top + share / whole];
      if (last?.[1] === column && last[2] === top && last[3] === bottom) last[1]++;
      else boxes[state].push([column, column + 1, top, bottom]);
      top = bottom;
    }
  }
  return boxes;
}

/** @type {[RegExp, string][]} */
const USUAL_TONES = [
  [/fault|error|alarm|fail/i, "ink"],
  [/stop|down|off|false/i, "orange"],
  [/idle|wait|standby|starv|block/i, "indigo"],
];
const OTHER_TONES = ["lime", "pink", "sand", "blue", "cyan", "violet", "green"];

/**
 * Each value with its stretches and its colour, the longest first. Running is always teal, and a stop orange.
 * @param {Interval[]} intervals
 */
export function statesOf(intervals) {
  /** @type {Map<string, { value: string, running: boolean, total: number, stretches: Stretch[], tone: string }>} */
  const states = new Map();
  for (const interval of intervals.filter(({ value }) => typeof value === "string")) {
    const [value, running] = [String(interval.value), Boolean(interval.running)];
    const state = states.get(value) ?? { value, running, total: 0, stretches: [], tone: "" };
    state.total += interval.to - interval.from;
    state.stretches.push(interval);
    states.set(value, state);
  }
  const taken = new Set();
  for (const state of [...states.values()].sort((one, other) => one.value.localeCompare(other.value))) {
    const usual = state.running ? "teal" : USUAL_TONES.find(([names]) => names.test(state.value))?.[1];
    state.tone = [usual, ...OTHER_TONES].find((tone) => tone && !taken.has(tone)) ?? "slate";
    taken.add(state.tone);
  }
  return [...states.values()].sort((one, other) => other.total - one.total);
}
