// Values as people read them. Times are UTC unless a zone is named, never the browser's own.

export const SECOND = 1000;
export const MINUTE = 60 * SECOND;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;

const MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split(" ");
const SHORT_NUMBER = new Intl.NumberFormat("en-US", { notation: "compact", maximumSignificantDigits: 4 });

/**
 * Groups the digits and keeps them all, so an exact decimal stays exact.
 * @param {number | string} value
 */
export const number = (value) => String(value).replace(/\d+/, (whole) => whole.replace(/\B(?=(\d{3})+$)/g, ","));

/** @param {number} value */
export const shortNumber = (value) => SHORT_NUMBER.format(value);

/** @param {number | string} value */
export const signed = (value) => (Number(value) > 0 ? "+" : "") + number(value).replace("-", "−");

/**
 * @param {number} count
 * @param {string} one
 */
export const counted = (count, one, many = `${one}s`) => `${number(count)} ${count === 1 ? one : many}`;

/** @param {number} share From 0 to 1. Only none is 0% and only all is 100%. */
export function percent(share) {
  if (share > 0 && share < 0.001) return "<0.1%";
  if (share > 0.999 && share < 1) return ">99.9%";
  return `${Number((share * 100).toFixed(1))}%`;
}

/** @param {string} name Such as `DAY_SKEW_EXCEEDED`. */
export const words = (name) => sentence(name.toLowerCase().replaceAll("_", " "));

/** @param {string} text */
export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** @param {number} ms */
export const isoDay = (ms) => new Date(ms).toISOString().slice(0, 10);

/** @param {number} ms */
export const clock = (ms) => new Date(ms).toISOString().slice(11, 16);

/** @param {number} ms */
export const shortDay = (ms) => `${new Date(ms).getUTCDate()} ${MONTHS[new Date(ms).getUTCMonth()]}`;

/** @param {string} rfc3339 */
export const instant = (rfc3339) => `${rfc3339.slice(0, 10)} ${rfc3339.slice(11, 19)}`;

/** @param {number} seconds */
export function utcOffset(seconds) {
  const minutes = Math.round(Math.abs(seconds) / 60);
  const rest = minutes % 60 ? `:${String(minutes % 60).padStart(2, "0")}` : "";
  return minutes ? `UTC${seconds < 0 ? "−" : "+"}${Math.floor(minutes / 60)}${rest}` : "UTC";
}

/**
 * The two largest units of a length of time.
 * @param {number} ms
 */
export function span(ms) {
  if (Math.abs(ms) < MINUTE - 50) return `${Number((Math.abs(ms) / SECOND).toFixed(Math.abs(ms) < SECOND ? 3 : 1))} s`;
  const total = Math.round(Math.abs(ms) / SECOND);
  const parts = [total / 86400, (total / 3600) % 24, (total / 60) % 60, total % 60].map(Math.floor);
  const first = parts.findIndex(Boolean);
  const named = parts.map((part, at) => part && `${part} ${["d", "h", "min", "s"][at]}`);
  return named
    .slice(first, first + 2)
    .filter(Boolean)
    .join(" ");
}

/** @param {number[]} values */
export const sum = (values) => values.reduce((total, value) => total + value, 0);

/**
 * @template T
 * @param {(T | null | undefined)[]} values
 */
export const distinct = (values) => [...new Set(values.filter((value) => value !== null && value !== undefined))];

/** @param {string[]} decimals Added digit for digit, since a float would lose some. */
export function exactSum(decimals) {
  const parts = decimals.map((decimal) => decimal.split("."));
  const scale = parts.reduce((most, [, fraction = ""]) => Math.max(most, fraction.length), 0);
  const total = parts.reduce((all, [whole, fraction = ""]) => all + BigInt(whole + fraction.padEnd(scale, "0")), 0n);
  const digits = String(total < 0n ? -total : total).padStart(scale + 1, "0");
  const fraction = digits.slice(digits.length - scale).replace(/0+$/, "");
  return `${total < 0n ? "-" : ""}${digits.slice(0, digits.length - scale)}${fraction && `.${fraction}`}`;
}
