import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { DAY, HOUR, MINUTE, SECOND, counted, distinct, number, sentence, span } from "../lib/format.js";
import { repeatedHours } from "../lib/plant-time.js";
import { go, only } from "../lib/route.js";
import { actions, card, columns, facts, heading, id, link, muted, subject } from "../parts/basics.js";
import { clockCard, outageCard, shiftTable, viewOf } from "../parts/device-cards.js";
import { csvButton } from "../parts/download.js";
import { filterBar } from "../parts/forms.js";
import { LARGEST_PAGE, allOf, plantTime, reporting } from "../parts/plant.js";
import { empty, later, notice } from "../parts/states.js";
import { signalPlot, statePlot } from "../plots/series.js";
import { intervalsOf, samplesOf } from "../plots/trace.js";
import { RECENT } from "./devices.js";

/** @import { Params } from "../lib/route.js" */
/** @import { View } from "../parts/device-cards.js" */
/** @import { Series } from "../plots/series.js" */

const MOST_PERIODS = 1500;
const SIGNALS_AT_FIRST = 8;
/** The service takes no earlier stamp. */
const EARLIEST = Date.parse("1990-01-01");
const PERIODS = Object.entries({
  "1s": SECOND,
  "10s": 10 * SECOND,
  "1m": MINUTE,
  "5m": 5 * MINUTE,
  "15m": 15 * MINUTE,
  "1h": HOUR,
  "6h": 6 * HOUR,
});

/**
 * Whole minutes, and no further out than there can be readings.
 * @param {number[]} range
 */
function possible([from, to]) {
  const end = Math.min(Math.max(to, EARLIEST + MINUTE), Date.now() + DAY);
  const start = Math.max(Math.min(from, end - MINUTE), EARLIEST);
  return [Math.floor(start / MINUTE) * MINUTE, Math.ceil(end / MINUTE) * MINUTE];
}

/**
 * The range that the link names, or the device's last days.
 * @param {Api<"Device">} device
 * @param {Params} params
 */
function rangeOf(device, params) {
  // A date-and-time field gives no zone, and here it means UTC.
  const [from, to] = [params.from, params.to].map((text) => Date.parse(/T[\d:.]+$/.test(text) ? `${text}Z` : text));
  const end = to || from + RECENT || Date.parse(device.last_ts ?? "") + 1 || Date.now();
  return { range: possible(from > to ? [to, from] : [from || end - RECENT, end]), wasBackwards: from > to };
}

/**
 * Every point if they fit one page, else means over periods.
 * @param {Api<"Device">} device
 * @param {number[]} range
 */
async function loadSamples(device, [from, to]) {
  const view = viewOf(device, [from, to]);
  const whole = await get("/v1/telemetry/series", { ...view, limit: LARGEST_PAGE });
  if (whole.has_more) {
    const [resample, period] = PERIODS.find(([, length]) => (to - from) / length <= MOST_PERIODS) ?? ["day", DAY];
    const { items } = await allOf((page) => get("/v1/telemetry/series", { ...view, resample, ...page }));
    return { samples: samplesOf(items), period };
  }
  const samples = samplesOf(whole.items);
  if (device.sampling === "on_change" && samples[0]?.ms !== from) {
    // What was sent before the range still holds at its start.
    const start = await get("/v1/telemetry/series", { ...viewOf(device, [from - SECOND, from]), resample: "1s" });
    samples.unshift(...samplesOf(start.items).map(({ signals }) => ({ ms: from, signals, holds: true })));
  }
  return { samples, period: 0 };
}

/**
 * @param {View} view
 * @param {string} [signal]
 */
async function loadIntervals(view, signal) {
  const { items, isCut } = await allOf((page) => get("/v1/telemetry/intervals", { ...view, signal, ...page }));
  const cut = isCut && muted(`Only the first ${number(items.length)} changes are drawn. Zoom in to see the rest.`);
  return { intervals: intervalsOf(items), cut };
}

/**
 * The state first, then the numbers, then the other signals.
 * @param {Api<"Device">} device
 * @param {Series} series
 */
function signalsOf({ state_signal }, { samples, intervals }) {
  /** @param {string} name */
  const letters = (name) => name.toLowerCase().replaceAll(/[\s_-]/g, "");
  const names = distinct(samples.flatMap(({ signals }) => Object.keys(signals))).sort();
  const others = names.filter((name) => letters(name) !== letters(state_signal));
  const numbers = others.filter((name) => samples.some(({ signals }) => typeof signals[name] === "number"));
  const hasState = intervals.some(({ value }) => typeof value === "string");
  return { all: distinct([hasState ? state_signal : null, ...numbers, ...others]), numbers };
}

/**
 * @param {string[]} all
 * @param {string[]} chosen
 * @param {(names: string[]) => void} choose
 */
function signalChoice(all, chosen, choose) {
  /** @param {SubmitEvent} event */
  const onsubmit = (event) => {
    event.preventDefault();
    choose(new FormData(/** @type {HTMLFormElement} */ (event.target)).getAll("signal").map(String));
  };
  const boxes = all.map((value) =>
    h(
      "label",
      { class: "choice" },
      h("input", { type: "checkbox", name: "signal", value, checked: chosen.includes(value) }),
      id(value),
    ),
  );
  return h(
    "details",
    { class: "signals" },
    h("summary", {}, `Choose signals: ${chosen.length} of ${number(all.length)} shown`),
    h("form", { onsubmit }, h("div", {}, boxes), actions(h("button", {}, "Plot these"))),
  );
}

/**
 * @param {Api<"Device">} device
 * @param {Series} series
 * @param {Params} params
 */
function seriesPlots(device, series, params) {
  const [view, { all, numbers }] = [viewOf(device, series.range), signalsOf(device, series)];
  if (!series.samples.length && !series.intervals.length)
    return empty("No readings in this range", "Widen it, or step to a later one.");
  // With nothing else to draw, the outages are still shown.
  if (!all.length) return statePlot(series, device.state_signal);
  const wanted = all.filter((name) => params.signals?.split("\n").includes(name));
  const chosen = wanted.length ? wanted : all.slice(0, SIGNALS_AT_FIRST);
  const plots = chosen.map((name) => {
    if (name === device.state_signal) return statePlot(series, name);
    if (numbers.includes(name)) return signalPlot(series, name);
    return later(async () => {
      const { intervals, cut } = await loadIntervals(view, name);
      return [statePlot({ ...series, intervals }, name), cut];
    });
  });
  const choose = (/** @type {string[]} */ names) => go("device", { ...view, signals: names.join("\n") });
  return [all.length > 1 && signalChoice(all, chosen, choose), ...plots];
}

/** @param {Series} series */
function repeatedHourNotice({ repeated, samples, period, zone }) {
  const assumed = samples.filter((sample) => sample.assumed).length;
  if (repeated.length !== 1 && !assumed) return null;
  const passes = assumed
    ? `Nothing shows which pass is right for ${period ? "some readings" : counted(assumed, "reading")}, so it is assumed.`
    : "No reading's pass is assumed.";
  const [from, to] = repeated[0] ?? [];
  const stretch =
    repeated.length === 1 ? ["From ", plantTime(from, zone), ` the next ${span((to - from) / 2)} came twice. `] : [];
  return notice(assumed ? "amber" : "blue", "The clocks went back in this range", [...stretch, passes]);
}

/** @param {Params} params */
export async function devicePage(params) {
  const ids = { plant_id: params.plant_id, device_id: params.device_id };
  if (!ids.plant_id || !ids.device_id) throw new Error("The link must name a plant_id and a device_id.");
  const [device] = (await get("/v1/telemetry/devices", ids)).items;
  if (!device)
    return [heading(subject(ids), ""), empty("No such device", link("Find it among the devices", "devices"))];
  const { range, wasBackwards } = rangeOf(device, params);
  const [view, [from, to], zone] = [viewOf(device, range), range, device.timezone];
  const [{ samples, period }, { intervals, cut }] = await Promise.all([
    loadSamples(device, range),
    loadIntervals(view),
  ]);
  const heldFrom = device.sampling === "on_change" && device.last_ts ? Date.parse(device.last_ts) : undefined;
  const series = { samples, period, intervals, range, zone, heldFrom, repeated: repeatedHours(range, zone) };
  const keep = { ...ids, ...only(params, ["signals"]) };
  /** @type {[label: string, key: string, from: number, to: number][]} */
  const moves = [
    ["Earlier", "[", -0.5, -0.5],
    ["Later", "]", 0.5, 0.5],
    ["Zoom in", "+", 0.25, -0.25],
    ["Zoom out", "-", -1, 1],
  ];
  const controls = moves.map(([label, key, start, end]) => {
    const moved = viewOf(device, possible([from + start * (to - from), to + end * (to - from)]));
    return link(label, "device", { ...keep, ...moved }, { class: "button quiet", "data-key": key });
  });
  const filters = ["from", "to"].map((name) => ({ name, label: `${sentence(name)}, UTC`, type: "datetime-local" }));
  const typed = { from: view.from.slice(0, 16), to: view.to.slice(0, 16) };
  /** @param {Params} filters */
  const asQuery = (filters) => viewOf(device, rangeOf(device, filters).range);
  const detail = `${span(to - from)}, ${period ? `as means over ${span(period)}` : "every point"}`;
  return [
    heading(
      subject(device),
      "A device's readings on true instants.",
      csvButton("series", "/v1/telemetry/series", typed, asQuery),
    ),
    facts([
      ["Plant time", zone ?? "UTC, since the plant has no zone"],
      ["Reports", reporting(device)],
      ["Last reading", device.last_ts && plantTime(device.last_ts, zone)],
    ]),
    filterBar("device", typed, filters, { keep }),
    wasBackwards && notice("amber", "From was after To", "The two have been swapped."),
    repeatedHourNotice(series),
    card(
      {
        title: "Series",
        hint: [plantTime(from, zone), " to ", plantTime(to, zone), ` plant time: ${detail}`],
        controls: actions(controls),
      },
      seriesPlots(device, series, params),
      cut,
    ),
    columns(
      later(() => clockCard(view, series)),
      outageCard(view, series),
    ),
    card(
      {
        title: "Shifts",
        hint: "Each at its true length, which a clock change makes longer or shorter",
        controls: csvButton("shifts", "/v1/telemetry/shifts", typed, asQuery),
      },
      later(() => shiftTable(view)),
    ),
  ];
}
