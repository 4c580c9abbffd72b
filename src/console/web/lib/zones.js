// Zone arithmetic for drawing and for suggestions. The service alone decides what a stamp means.

import { DAY, SECOND, distinct } from "./format.js";

/** @typedef {(ms: number) => number} Clock Its offset from UTC at an instant, in seconds. */

/**
 * @param {string | null | undefined} zone
 * @returns {Clock | null} Null for a name that the browser does not know.
 */
export function zoneClock(zone) {
  if (!zone) return null;
  try {
    const format = new Intl.DateTimeFormat("en-US", { timeZone: zone, timeZoneName: "longOffset" });
    return (ms) => {
      const [, sign, hours = 0, minutes = 0] = /GMT([+-])(\d+):(\d+)/.exec(format.format(ms)) ?? [];
      return (sign === "-" ? -60 : 60) * (Number(hours) * 60 + Number(minutes));
    };
  } catch {
    return null;
  }
}

/**
 * The zone's clock if it gives the offset that the service used at that instant, else that offset at all times.
 * @param {string | null | undefined} zone
 * @param {number} ms
 * @param {number} offset
 * @returns {Clock}
 */
export function clockAsRead(zone, ms, offset) {
  const clock = zoneClock(zone);
  return clock?.(ms) === offset ? clock : () => offset;
}

/**
 * The local days that overlap a stretch of time. `date` is the day's UTC midnight, which serves as its name.
 * @param {Clock} clock
 * @param {number} from
 * @param {number} to
 */
export function localDays(clock, from, to) {
  /** @param {number} ms */
  const wall = (ms) => ms + clock(ms) * SECOND;
  // Where clocks change at midnight, the day starts at the first instant that bears its date.
  /** @param {number} date */
  const start = (date) =>
    Math.min(...[date - DAY, date + DAY].map((near) => date - clock(near) * SECOND).filter((ms) => wall(ms) >= date));
  const days = [];
  for (let date = Math.floor(wall(from) / DAY) * DAY; start(date) <= to; date += DAY) {
    days.push({ date, start: start(date), end: start(date + DAY) });
  }
  return days;
}

/**
 * The zones that have this offset at that instant, in the order given.
 * @param {(string | null | undefined)[]} zones
 * @param {number} offset
 * @param {number} ms
 */
export const zonesThatFit = (zones, offset, ms) => distinct(zones).filter((zone) => zoneClock(zone)?.(ms) === offset);
