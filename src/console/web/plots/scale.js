// Scales and ticks. No DOM here.

import { DAY, HOUR, MINUTE, SECOND, clock, isoDay, number, shortDay, shortNumber } from "../lib/format.js";
import { changesIn, offsetAt } from "../lib/plant-time.js";

const TIME_STEPS = [
  ...[1, 5, 15, 30].map((count) => count * SECOND),
  ...[1, 2, 5, 10, 15, 30].map((count) => count * MINUTE),
  ...[1, 2, 3, 6, 12].map((count) => count * HOUR),
  ...[1, 2, 7, 14, 28, 91].map((count) => count * DAY),
];
const MOST_DAYS_FILLED = 120;

/**
 * @param {number[]} domain
 * @param {number[]} range
 * @returns {(value: number) => number}
 */
export const linear =
  ([low, high], [start, end]) =>
  (value) =>
    high === low ? (start + end) / 2 : start + ((value - low) / (high - low)) * (end - start);

/** @param {number[]} values */
export const extent = (values) => [
  values.reduce((low, value) => Math.min(low, value), Infinity),
  values.reduce((high, value) => Math.max(high, value), -Infinity),
];

/**
 * @param {number} first
 * @param {number} last
 * @param {number} step
 */
const multiples = (first, last, step) => Array.from({ length: last - first + 1 }, (_, at) => (first + at) * step);

/**
 * Round values that enclose a range, about `count` steps apart and never closer than `finest`.
 * @param {number[]} range
 */
export function valueTicks([low, high], count = 4, finest = 0) {
  const rough = Math.max((high - low || Math.abs(high) || 1) / count, finest, Math.abs(high) * 1e-9);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * ([1, 2, 5].find((factor) => factor * power >= rough) ?? 10);
  const first = Math.floor(low / step);
  return multiples(first, Math.max(Math.ceil(high / step), first + 1), step).map((tick) =>
    Number(tick.toPrecision(12)),
  );
}

/**
 * Short where that loses nothing, else with all their digits.
 * @param {number[]} ticks
 */
export const tickLabels = (ticks) =>
  ticks.map(ticks.every((tick) => Number(tick.toPrecision(4)) === tick) ? shortNumber : number);

/**
 * At most `most` round times inside a range, on the zone's clock or in UTC. Midnight is named by its date.
 * @param {number[]} range
 * @param {number} most
 * @param {string | null} [zone]
 */
export function timeTicks([from, to], most, zone) {
  const rough = (to - from) / Math.max(most - 1, 1);
  const step = TIME_STEPS.find((length) => length >= rough) ?? Math.ceil(rough / DAY) * DAY;
  /** @param {number} ms */
  const name = (ms) => {
    if (step >= 28 * DAY) return isoDay(ms);
    if (step < MINUTE) return new Date(ms).toISOString().slice(11, 19);
    return ms % DAY ? clock(ms) : shortDay(ms);
  };
  const starts = [from, ...changesIn([from, to], zone).map(({ at }) => at)];
  const ticks = starts.flatMap((start, at) => {
    const [offset, end] = [offsetAt(start, zone), (starts[at + 1] ?? to + 1) - 1];
    const walls = multiples(Math.ceil((start + offset) / step), Math.floor((end + offset) / step), step);
    return walls.map((wall) => ({ ms: wall - offset, label: name(wall) }));
  });
  // Across a clock change, two may stand too close for their labels.
  return ticks.filter(({ ms }, at) => at === 0 || ms - ticks[at - 1].ms > 0.6 * step);
}

/**
 * Every day from the first to the last, so that a quiet day shows as one. Days that lie far apart stay as they are.
 * @param {string[]} days
 */
export function everyDay(days) {
  const sorted = [...new Set(days)].sort();
  const [first, last] = extent(sorted.map((day) => Date.parse(day) / DAY));
  return !sorted.length || last - first > MOST_DAYS_FILLED ? sorted : multiples(first, last, DAY).map(isoDay);
}
