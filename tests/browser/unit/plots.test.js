import assert from "node:assert/strict";
import { test } from "node:test";
import { MINUTE } from "../../../src/console/web/lib/format.js";
import { everyDay, timeTicks, valueTicks } from "../../../src/console/web/plots/scale.js";
import { readSeries, runsOf, statesOf } from "../../../src/console/web/plots/trace.js";

/**
 * @param {Api<"SeriesPoint">["kind"]} kind
 * @param {number} minute
 * @param {Record<string, unknown> | null} signals
 * @param {number} [until]
 */
const point = (kind, minute, signals, until, outage_s = kind === "outage" ? 1 : 0) => ({
  kind,
  utc_ts: new Date(minute * MINUTE).toISOString(),
  until: until ? new Date(until * MINUTE).toISOString() : null,
  signals,
  bridged: kind === "bridged",
  drift_suspect: false,
  outage_s,
});

test("value ticks are round and enclose the range", () => {
  assert.deepEqual(valueTicks([0, 730]), [0, 200, 400, 600, 800]);
  assert.deepEqual(valueTicks([-0.25, 0.1]), [-0.3, -0.2, -0.1, 0, 0.1]);
  assert.deepEqual(valueTicks([0, 0], 4, 1), [0, 1]);
  assert.deepEqual(valueTicks([61, 61]), [60, 80]);
});

test("time ticks name midnight by its date", () => {
  const ticks = timeTicks([Date.parse("2025-10-25T17:00Z"), Date.parse("2025-10-26T13:00Z")], 5);
  assert.deepEqual(
    ticks.map(({ label }) => label),
    ["18:00", "26 Oct", "06:00", "12:00"],
  );
});

test("quiet days are filled in, but not years of them", () => {
  assert.deepEqual(everyDay(["2024-03-01", "2024-02-28"]), ["2024-02-28", "2024-02-29", "2024-03-01"]);
  assert.deepEqual(everyDay(["2025-01-01", "1990-01-01"]), ["1990-01-01", "2025-01-01"]);
  assert.deepEqual(everyDay([]), []);
});

test("a bridge touches its ends, and nothing is drawn across an outage", () => {
  const { samples, outages } = readSeries([
    point("measured", 0, { heat: 1, state: "RUN" }),
    point("bridged", 1, { heat: 2, state: "RUN" }),
    point("measured", 2, { heat: 3, state: "IDLE" }),
    point("measured", 3, { heat: 4, state: "IDLE" }),
    point("outage", 4, null, 9),
    point("measured", 9, { heat: 5, state: "IDLE" }),
  ]);
  assert.deepEqual(outages, [[4 * MINUTE, 9 * MINUTE]]);
  const runs = runsOf(samples, "heat").map(
    ({ bridged, points }) => `${bridged ? "bridged" : "measured"} ${points.map(([, value]) => value)}`,
  );
  assert.deepEqual(runs, ["measured 1", "bridged 1,2,3", "measured 3,4", "measured 5"]);
  const states = statesOf(samples, "state").map(({ state, from, to }) => `${state} ${from / MINUTE}-${to / MINUTE}`);
  assert.deepEqual(states, ["RUN 0-2", "IDLE 2-3", "IDLE 9-9"]);
});

test("in a resampled series, an outage is one stretch from the period it starts in to the one it ends in", () => {
  const { outages } = readSeries([
    point("resampled", 0, {}, 5),
    point("resampled", 5, {}, 10, 60),
    point("resampled", 20, {}, 25, 60),
    point("resampled", 25, {}, 30),
  ]);
  assert.deepEqual(outages, [[5 * MINUTE, 25 * MINUTE]]);
});
