import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import {
  HOUR,
  MINUTE,
  SECOND,
  counted,
  distinct,
  instant,
  number,
  percent,
  sentence,
  signed,
  span,
} from "../lib/format.js";
import { actions, card, columns, day, facts, heading, id, link, muted, none, subject, time } from "../parts/basics.js";
import { csvButton } from "../parts/download.js";
import { filterBar } from "../parts/forms.js";
import { empty, later } from "../parts/states.js";
import { OPENS, pagedTable, table } from "../parts/table.js";
import { signalPlot, statePlot } from "../plots/series.js";
import { readSeries } from "../plots/trace.js";
import { RECENT, findingBadges } from "./devices.js";

/** @import { Params } from "../lib/route.js" */
/** @typedef {{ plant_id: string, device_id: string }} Device */
/** @typedef {Device & { from: string, to: string }} View */

const MOST_POINTS = 5000;
const MOST_PERIODS = 1500;
const MOST_SIGNALS = 12;
const PERIODS_IN_A_HOLE = 5;
const PERIODS = Object.entries({
  "1s": SECOND,
  "10s": 10 * SECOND,
  "1m": MINUTE,
  "5m": 5 * MINUTE,
  "15m": 15 * MINUTE,
  "1h": HOUR,
});

/**
 * @param {Device} device
 * @param {number[]} range
 * @returns {View}
 */
function viewOf(device, range) {
  const [from, to] = range.map((ms) => new Date(ms).toISOString());
  return { ...device, from, to };
}

/**
 * The range that the link names, in whole minutes, or the device's last days.
 * @param {Device} device
 * @param {Params} params
 */
async function rangeOf(device, params) {
  // A date-and-time field gives no zone, and here it means UTC.
  const [from, to] = [params.from, params.to].map((text) => Date.parse(/T[\d:.]+$/.test(text) ? `${text}Z` : text));
  let end = to || from + RECENT;
  if (!end) {
    const { items } = await get("/v1/telemetry/devices", { plant_id: device.plant_id, limit: MOST_POINTS });
    end = Date.parse(items.find((it) => it.device_id === device.device_id)?.last_ts ?? "") + 1 || Date.now();
  }
  return [Math.floor((from < end ? from : end - RECENT) / MINUTE) * MINUTE, Math.ceil(end / MINUTE) * MINUTE];
}

/**
 * Every point if they fit one page, else means over periods.
 * @param {View} view
 * @param {number[]} range
 */
async function loadSeries(view, [from, to]) {
  const whole = await get("/v1/telemetry/series", { ...view, limit: MOST_POINTS });
  if (!whole.has_more) return { ...readSeries(whole.items), resample: null };
  const [resample = "day"] = PERIODS.find(([, length]) => (to - from) / length <= MOST_PERIODS) ?? [];
  return {
    ...readSeries((await get("/v1/telemetry/series", { ...view, resample, limit: MOST_POINTS })).items),
    resample,
  };
}

/** @param {import("../plots/series.js").Series} series */
function seriesPlots(series) {
  const { samples } = series;
  if (!samples.length) return empty("No readings in this range", "Widen it, or step to an earlier one.");
  const names = distinct(
    samples.flatMap(({ signals }) => Object.keys(signals).filter((name) => signals[name] !== null)),
  );
  if (!names.length) return empty("No signals", "These readings carry only their stamps.");
  const plots = names
    .slice(0, MOST_SIGNALS)
    .map((name) =>
      samples.some(({ signals }) => typeof signals[name] === "number")
        ? signalPlot(series, name)
        : statePlot(series, name),
    );
  return [...plots, names.length > MOST_SIGNALS && muted(`The CSV has all ${names.length} signals.`)];
}

/**
 * @param {View} view
 * @param {number[]} range
 */
async function clockCard(view, range) {
  const [
    {
      items: [drift],
    },
    readings,
  ] = await Promise.all([
    get("/v1/telemetry/drift", view),
    get("/v1/telemetry/readings", { ...view, limit: MOST_POINTS }),
  ]);
  if (!drift) return null;
  const name = "seconds ahead of arrival";
  const timed = readings.items.flatMap(({ utc_ts, arrival_ts, drift_suspect }) =>
    arrival_ts ? [{ ms: Date.parse(utc_ts), arrived: Date.parse(arrival_ts), suspect: drift_suspect }] : [],
  );
  const longestLine = PERIODS_IN_A_HOLE * (drift.period_s ?? Infinity) * SECOND;
  const samples = timed.map(({ ms, arrived, suspect }, at) => ({
    ms,
    signals: { [name]: (ms - arrived) / SECOND },
    bridged: false,
    suspect,
    afterHole: at > 0 && ms - timed[at - 1].ms > longestLine,
  }));
  /**
   * @param {number | null | undefined} value
   * @param {string} unit
   */
  const amount = (value, unit) => typeof value === "number" && `${signed(Number(value.toFixed(1)))} ${unit}`;
  return card(
    { title: ["Clock ", ...findingBadges(drift)], hint: `${sentence(drift.detail)}.` },
    facts([
      ["Usual interval", typeof drift.period_s === "number" && span(drift.period_s * SECOND)],
      ["Suspect intervals", `${number(drift.suspect_count)} in ${counted(drift.readings, "reading")}`],
      ["Offset", amount(drift.offset_s, "s")],
      ["Rate", amount(drift.rate_ppm, "ppm")],
      [
        "Steps",
        drift.steps.length > 0 &&
          drift.steps.map((step) => h("div", {}, amount(step.size_s, "s at "), time(step.utc_ts))),
      ],
    ]),
    samples.length > 0 && signalPlot({ samples, outages: [], range }, name, [-2, 2]),
    samples.length > 0 &&
      readings.has_more &&
      muted(`The plot shows the first ${number(MOST_POINTS)} readings of the range.`),
  );
}

/** @param {View} view */
const shiftTable = (view) =>
  pagedTable(
    (cursor) => get("/v1/telemetry/shifts", { ...view, cursor }),
    [
      ["Shift", (it) => link(id(it.shift), "device", { ...view, from: it.start, to: it.end }, OPENS)],
      ["Local day", (it) => day(it.day)],
      ["True length", (it) => span(it.length_s * SECOND), "number"],
      ["Cycles", (it) => number(it.cycles), "number"],
      ["Running", (it) => span(it.running_s * SECOND), "number"],
      ["Outage", (it) => (it.outage_s ? span(it.outage_s * SECOND) : none()), "number"],
      ["Bridged", (it) => (it.bridged_s ? span(it.bridged_s * SECOND) : none()), "number"],
      ["Availability", (it) => percent(it.availability), "number"],
    ],
    empty("No shifts", "The device has no readings in this range."),
  );

/**
 * @param {Device} device
 * @param {number[][]} outages
 */
const outageTable = (device, outages) =>
  table(
    outages,
    [
      [
        "From, UTC",
        ([from, to]) =>
          link(
            instant(new Date(from).toISOString()),
            "device",
            viewOf(device, [from - (to - from), to + (to - from)]),
            OPENS,
          ),
      ],
      ["Length", ([from, to]) => span(to - from), "number"],
    ],
    "scrolls",
  );

/** @param {Params} params */
export async function devicePage(params) {
  const device = { plant_id: params.plant_id, device_id: params.device_id };
  if (!device.plant_id || !device.device_id) throw new Error("The link must name a plant_id and a device_id.");
  const range = await rangeOf(device, params);
  const [view, [from, to]] = [viewOf(device, range), range];
  const { resample, ...series } = await loadSeries(view, range);
  /** @type {[label: string, key: string, from: number, to: number][]} */
  const moves = [
    ["Earlier", "[", -0.5, -0.5],
    ["Later", "]", 0.5, 0.5],
    ["Zoom in", "+", 0.25, -0.25],
    ["Zoom out", "-", -1, 1],
  ];
  const controls = moves.map(([label, key, start, end]) =>
    link(label, "device", viewOf(device, [from + start * (to - from), to + end * (to - from)]), {
      class: "button quiet",
      "data-key": key,
    }),
  );
  const filters = ["from", "to"].map((name) => ({ name, label: `${sentence(name)}, UTC`, type: "datetime-local" }));
  const outageHint = resample
    ? "Periods with an outage in them. Open one for its exact times."
    : "Holes that are never filled";
  return [
    heading(
      subject(device),
      "A device's readings on true instants.",
      csvButton("series", "/v1/telemetry/series", view),
    ),
    filterBar("device", { from: view.from.slice(0, 16), to: view.to.slice(0, 16) }, filters, { keep: device }),
    card(
      {
        title: "Series",
        hint: [span(to - from), resample ? `, as means over ${resample}` : ", every point"],
        controls: actions(controls),
      },
      seriesPlots({ ...series, range }),
    ),
    columns(
      later(() => clockCard(view, range)),
      series.outages.length > 0 &&
        card(
          { title: counted(series.outages.length, "outage"), hint: outageHint },
          outageTable(device, series.outages),
        ),
    ),
    card(
      { title: "Shifts", hint: "Each at its true length, which a clock change makes longer or shorter" },
      later(() => shiftTable(view)),
    ),
  ];
}
