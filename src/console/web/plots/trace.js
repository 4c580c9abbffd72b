// A device's series as things to draw. No DOM here.

/**
 * @typedef {object} Sample
 * @property {number} ms
 * @property {Record<string, unknown>} signals
 * @property {boolean} bridged
 * @property {boolean} suspect
 * @property {boolean} afterHole Nothing may be drawn between it and the sample before.
 */

/**
 * A resampled series has no item for a period with no readings, so those are found by their absence.
 * @param {Pick<Api<"SeriesPoint">, "kind" | "utc_ts" | "until" | "signals" | "bridged" | "drift_suspect" | "outage_s">[]} points
 */
export function readSeries(points) {
  /** @type {Sample[]} */
  const samples = [];
  /** @type {number[][]} */
  const outages = [];
  let [afterHole, reached] = [false, Infinity];
  /** @param {number[]} stretch */
  const addOutage = ([from, to]) => {
    const last = outages.at(-1);
    if (last?.[1] === from && points[0].kind === "resampled") last[1] = to;
    else outages.push([from, to]);
    afterHole = true;
  };
  for (const { kind, utc_ts, until, signals, bridged, drift_suspect, outage_s } of points) {
    const [ms, end] = [Date.parse(utc_ts), Date.parse(until ?? utc_ts)];
    if (kind === "resampled" && ms > reached) addOutage([reached, ms]);
    if (outage_s) addOutage([ms, end]);
    reached = end;
    if (!signals) continue;
    samples.push({ ms, signals, bridged, suspect: drift_suspect, afterHole });
    afterHole = Boolean(outage_s);
  }
  return { samples, outages };
}

/**
 * The unbroken runs of one continuous signal. A bridge is a run of its own, which touches the readings at its ends.
 * @param {Sample[]} samples
 * @param {string} name
 */
export function runsOf(samples, name) {
  /** @type {{ bridged: boolean, points: number[][] }[]} */
  const runs = [];
  /** @type {{ bridged: boolean, point: number[] } | null} */
  let before = null;
  for (const { ms, signals, bridged, afterHole } of samples) {
    const value = signals[name];
    if (afterHole) before = null;
    if (typeof value !== "number") continue;
    const [point, run] = [[ms, value], runs.at(-1)];
    const isBridge = bridged || Boolean(before?.bridged);
    if (!before || !run) runs.push({ bridged, points: [point] });
    else if (run.bridged === isBridge) run.points.push(point);
    else runs.push({ bridged: isBridge, points: [before.point, point] });
    before = { bridged, point };
  }
  return runs;
}

/**
 * How long a discrete signal held each value.
 * @param {Sample[]} samples
 * @param {string} name
 */
export function statesOf(samples, name) {
  /** @type {{ state: string, from: number, to: number }[]} */
  const states = [];
  let isOpen = false;
  for (const { ms, signals, afterHole } of samples) {
    if (afterHole) isOpen = false;
    const held = isOpen ? states.at(-1) : undefined;
    if (held) held.to = ms;
    if ((signals[name] ?? null) === null || held?.state === String(signals[name])) continue;
    states.push({ state: String(signals[name]), from: ms, to: ms });
    isOpen = true;
  }
  return states;
}
