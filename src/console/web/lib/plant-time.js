// Times on a plant's own clock. A plant with no zone counts in UTC.

import { DAY, SECOND, instant, isoDay, utcOffset } from "./format.js";
import { localDays, zoneClock } from "./zones.js";

/** @typedef {string | null | undefined} Zone */

/** @type {Map<Zone, import("./zones.js").Clock>} */
const clocks = new Map();

/** @param {Zone} zone */
function clockOf(zone) {
  const clock = clocks.get(zone) ?? zoneClock(zone) ?? (() => 0);
  clocks.set(zone, clock);
  return clock;
}

/**
 * How far the zone's clocks are ahead of UTC, in milliseconds.
 * @param {number} ms
 * @param {Zone} zone
 */
export const offsetAt = (ms, zone) => clockOf(zone)(ms) * SECOND;

/**
 * The clock changes in a range. `shift` is positive when clocks go forward.
 * @param {number[]} range
 * @param {Zone} zone
 */
export function changesIn([from, to], zone) {
  const changes = [];
  for (let start = from; start < to; start += 7 * DAY) {
    let [early, late] = [start, Math.min(start + 7 * DAY, to)];
    const shift = offsetAt(late, zone) - offsetAt(early, zone);
    while (shift && late - early > 1) {
      const middle = Math.floor((early + late) / 2);
      if (offsetAt(middle, zone) === offsetAt(start, zone)) early = middle;
      else late = middle;
    }
    if (shift) changes.push({ at: late, shift });
  }
  return changes;
}

/**
 * The stretches in which the clock shows each time twice, as far as they touch the range.
 * @param {number[]} range
 * @param {Zone} zone
 */
export const repeatedHours = ([from, to], zone) =>
  changesIn([from - DAY, to + DAY], zone)
    .map(({ at, shift }) => [at + shift, at - shift])
    .filter(([start, end]) => start < end && start < to && end > from);

/**
 * In a repeated hour the offset is added, since the time alone does not say which pass it is.
 * @param {number} ms
 * @param {Zone} zone
 */
export function localTime(ms, zone) {
  const [before, offset, after] = [-DAY, 0, DAY].map((step) => offsetAt(ms + step, zone));
  const other = offset === before ? after : before;
  const isRepeated = other !== offset && offsetAt(ms + offset - other, zone) === other;
  return instant(new Date(ms + offset).toISOString()) + (isRepeated ? ` ${utcOffset(offset / SECOND)}` : "");
}

/**
 * @param {number} ms
 * @param {Zone} zone
 */
export const localDay = (ms, zone) => isoDay(ms + offsetAt(ms, zone));

/**
 * @param {string} day
 * @param {Zone} zone
 */
export function startOfDay(day, zone) {
  const midnight = Date.parse(day);
  const days = localDays(clockOf(zone), midnight - DAY, midnight + DAY);
  return days.find(({ date }) => date === midnight)?.start ?? midnight;
}
