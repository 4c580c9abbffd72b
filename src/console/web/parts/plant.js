// What the pages about devices and shifts share.

import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { SECOND, counted, number, percent, span, words } from "../lib/format.js";
import { localTime } from "../lib/plant-time.js";
import { badge, muted, none } from "./basics.js";

/** @import { Zone } from "../lib/plant-time.js" */
/** @import { SortedColumn } from "./sorted-table.js" */

export const LARGEST_PAGE = 5000;
/** The search for a device is the page's own, so a download cannot take it. */
export const OF_ALL_DEVICES = "Download CSV of all devices";

/**
 * A list page after page, until it ends or has `most` items.
 * @template Item
 * @param {(page: { cursor?: string | null, limit: number }) => Promise<{ items: Item[], next_cursor?: string | null, has_more: boolean }>} load
 */
export async function allOf(load, most = 10 * LARGEST_PAGE) {
  let page = await load({ limit: LARGEST_PAGE });
  const items = [...page.items];
  while (page.has_more && items.length < most) {
    page = await load({ cursor: page.next_cursor, limit: LARGEST_PAGE });
    items.push(...page.items);
  }
  return { items, isCut: page.has_more };
}

/** @param {string} [plant_id] */
export const allDevices = (plant_id) => allOf((page) => get("/v1/telemetry/devices", { plant_id, ...page }));

/**
 * @param {string} device_id
 * @param {string} [wanted]
 */
export const matches = (device_id, wanted = "") => device_id.toLowerCase().includes(wanted.trim().toLowerCase());

/**
 * @param {string | number} when
 * @param {Zone} zone
 */
export function plantTime(when, zone) {
  const utc = new Date(when).toISOString();
  return h("time", { datetime: utc, title: utc }, localTime(Date.parse(utc), zone));
}

/** @param {Api<"Device">} device */
export function reporting({ last_ts, silent, sampling, stamps, period_s }) {
  if (!last_ts) return muted("only dead letters");
  const quiet = span(Date.now() - Date.parse(last_ts));
  if (silent) return badge(`Silent for ${quiet}`, "rose");
  if (sampling === "on_change") return ["On change", muted(`, last ${quiet} ago`)];
  return [period_s ? `Every ${span(period_s * SECOND)}` : "Polled", stamps === "interval_end" && ", at interval end"];
}

/**
 * A clock is only called right on the evidence of enough arrival times to show its rate.
 * @param {Api<"Drift">} drift
 */
export function clockBadges({ findings, rate_ppm }) {
  if (findings.length) return findings.flatMap((finding) => [badge(words(finding), "amber"), " "]);
  return [typeof rate_ppm === "number" ? badge("Kept time", "green") : badge("Not known", "slate")];
}

/** @param {number | null | undefined} value */
const share = (value) => (typeof value === "number" ? percent(value) : none());

/** @param {number | null | undefined} value */
const count = (value) => (typeof value === "number" ? number(value) : none());

/** @param {number} seconds */
const length = (seconds) => (seconds ? span(seconds * SECOND) : none());

/**
 * @param {string} head
 * @param {"availability" | "performance" | "quality" | "oee" | "coverage" | "parts" | "rejects" | "cycles" | "running_s" | "stopped_s" | "outage_s" | "no_data_s"} name
 * @param {(value: number) => import("../lib/dom.js").Child} cell
 * @returns {SortedColumn<Api<"Shift">>}
 */
const figure = (head, name, cell, worstIsMost = false) => ({
  head,
  name,
  cell: (shift) => cell(/** @type {number} */ (shift[name])),
  key: (shift) => shift[name],
  style: "number",
  descends: worstIsMost,
});

/** @param {Api<"Shift">} shift */
function shiftNotes(shift) {
  /** @type {[amount: number, text: string, tone: string][]} */
  const notes = [
    [shift.remaining_s, `Still running, ${span(shift.remaining_s * SECOND)} to go`, "blue"],
    [shift.held_s, `${span(shift.held_s * SECOND)} not confirmed by a reading`, "amber"],
    [shift.cycles_unseen, `${counted(shift.cycles_unseen, "cycle")} unseen`, "amber"],
    [shift.passes_assumed, `${counted(shift.passes_assumed, "pass", "passes")} assumed`, "amber"],
    [shift.counter_suspects, `${counted(shift.counter_suspects, "counter value")} left out`, "amber"],
    [shift.bad_quality, `${number(shift.bad_quality)} of bad quality`, "amber"],
    [shift.bridged_s, `${span(shift.bridged_s * SECOND)} bridged`, "violet"],
    [shift.resets, counted(shift.resets, "counter reset"), "slate"],
  ];
  return notes.filter(([amount]) => amount > 0).flatMap(([, text, tone]) => [badge(text, tone), " "]);
}

/**
 * The figures of a shift, less those that none of these shifts has.
 * @param {Api<"Shift">[]} shifts
 * @returns {SortedColumn<Api<"Shift">>[]}
 */
export const shiftColumns = (shifts) => [
  ...[
    figure("Availability", "availability", share),
    figure("Performance", "performance", share),
    figure("Quality", "quality", share),
    figure("OEE", "oee", share),
    figure("Parts", "parts", count),
    figure("Cycles", "cycles", count),
    figure("Stopped", "stopped_s", length, true),
    figure("Outage", "outage_s", length, true),
    figure("No data", "no_data_s", length, true),
    figure("Coverage", "coverage", share),
  ].filter(({ key }) => shifts.some((shift) => typeof key?.(shift) === "number")),
  { head: "Notes", name: "notes", cell: shiftNotes, style: "wide" },
];
