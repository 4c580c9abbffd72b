// The cards of a device's page that stand below its plots.

import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { SECOND, counted, number, sentence, signed, span, sum } from "../lib/format.js";
import { signalPlot } from "../plots/series.js";
import { card, day, facts, id, link, muted } from "./basics.js";
import { clockBadges, plantTime, shiftColumns } from "./plant.js";
import { empty } from "./states.js";
import { OPENS, table } from "./table.js";

/** @import { Series } from "../plots/series.js" */
/** @typedef {{ plant_id: string, device_id: string, from: string, to: string }} View */

const MOST_ROWS = 200;

/**
 * @param {{ plant_id: string, device_id: string }} device
 * @param {number[]} range
 * @returns {View}
 */
export function viewOf({ plant_id, device_id }, range) {
  const [from, to] = range.map((ms) => new Date(ms).toISOString());
  return { plant_id, device_id, from, to };
}

/**
 * @param {View} view
 * @param {Series} series
 */
export async function clockCard(view, series) {
  const [drift] = (await get("/v1/telemetry/drift", view)).items;
  if (!drift) return null;
  const name = "seconds ahead of arrival";
  const samples = series.samples
    .filter(({ offset }) => typeof offset === "number")
    .map(({ ms, offset, suspect }) => ({ ms, suspect, signals: { [name]: offset } }));
  /**
   * @param {number | null | undefined} value
   * @param {string} unit
   */
  const amount = (value, unit) => typeof value === "number" && `${signed(Number(value.toFixed(1)))} ${unit}`;
  // The service gives it to two decimals.
  const error = Math.max(Number((drift.rate_error_ppm ?? 0).toPrecision(2)), 0.01);
  return card(
    { title: ["Clock ", ...clockBadges(drift)], hint: `${sentence(drift.detail)}.` },
    facts([
      ["Usual interval", typeof drift.period_s === "number" && span(drift.period_s * SECOND)],
      ["Suspect intervals", `${number(drift.suspect_count)} in ${counted(drift.readings, "reading")}`],
      ["Offset", amount(drift.offset_s, "s")],
      ["Rate", amount(drift.rate_ppm, `± ${number(error)} ppm`)],
      [
        "Steps",
        drift.steps.length > 0 &&
          drift.steps.map((step) => h("div", {}, amount(step.size_s, "s at "), plantTime(step.utc_ts, series.zone))),
      ],
    ]),
    samples.length > 0 && signalPlot({ ...series, samples }, name, [-2, 2]),
  );
}

/**
 * @param {View} view
 * @param {Series} series
 */
export function outageCard(view, { intervals, zone }) {
  const outages = intervals.filter(({ kind }) => kind === "outage");
  if (!outages.length) return null;
  const longest = outages.toSorted((one, other) => other.to - other.from - (one.to - one.from)).slice(0, MOST_ROWS);
  const total = span(sum(outages.map(({ from, to }) => to - from)));
  return card(
    {
      title: counted(outages.length, "outage"),
      hint: `${total} in all${outages.length > MOST_ROWS ? `. These are the ${MOST_ROWS} longest` : ""}`,
    },
    table(
      longest.sort((one, other) => one.from - other.from),
      [
        [
          "From, plant time",
          ({ from, to }) => link(plantTime(from, zone), "device", viewOf(view, [2 * from - to, 2 * to - from]), OPENS),
        ],
        ["Length", ({ from, to }) => span(to - from), "number"],
      ],
      "scrolls",
    ),
  );
}

/** @param {View} view */
export async function shiftTable(view) {
  const { items, has_more } = await get("/v1/telemetry/shifts", { ...view, limit: MOST_ROWS });
  if (!items.length) return empty("No shifts", "The device had not reported yet.");
  /** @type {import("./table.js").Column<Api<"Shift">>[]} */
  const figures = shiftColumns(items).map(({ head, cell, style }) => [head, cell, style]);
  return [
    table(items, [
      ["Shift", (it) => link(id(it.shift), "device", { ...view, from: it.start, to: it.end }, OPENS)],
      [
        "Day",
        (it) =>
          link(
            day(it.day),
            "shifts",
            { plant_id: it.plant_id, day: it.day, shift: it.shift },
            { title: "This shift across the plant" },
          ),
      ],
      ["Length", (it) => span(it.length_s * SECOND), "number"],
      ...figures,
    ]),
    has_more && muted(`The first ${MOST_ROWS} shifts of the range. The CSV has them all.`),
  ];
}
