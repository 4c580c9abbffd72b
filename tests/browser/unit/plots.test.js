import assert from "node:assert/strict";
import { test } from "node:test";
import { MINUTE } from "../../../src/console/web/lib/format.js";
import { localTime, repeatedHours, startOfDay } from "../../../src/console/web/lib/plant-time.js";
import { everyDay, tickLabels, timeTicks, valueTicks } from "../../../src/console/web/plots/scale.js";
import { inPixels, runsOf, stacked, statesOf } from "../../../src/console/web/plots/trace.js";

const BERLIN = "Europe/Berlin";
const FALL_BACK = Date.parse("2025-10-26T01:00Z");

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

test("value labels keep the digits that tell them apart", () => {
  assert.deepEqual(tickLabels([0, 20000, 40000]), ["0", "20K", "40K"]);
  assert.deepEqual(tickLabels([100010, 100020]), ["100,010", "100,020"]);
});

test("a plant's time axis shows its repeated hour twice, and a time in it names its pass", () => {
  const range = [FALL_BACK - 120 * MINUTE, FALL_BACK + 60 * MINUTE];
  assert.deepEqual(
    timeTicks(range, 4, BERLIN).map(({ label }) => label),
    ["01:00", "02:00", "02:00", "03:00"],
  );
  assert.deepEqual(repeatedHours(range, BERLIN), [[FALL_BACK - 60 * MINUTE, FALL_BACK + 60 * MINUTE]]);
  assert.deepEqual(
    [-90, -30, 30, 60].map((minutes) => localTime(FALL_BACK + minutes * MINUTE, BERLIN).slice(11)),
    ["01:30:00", "02:30:00 UTC+2", "02:30:00 UTC+1", "03:00:00"],
  );
  assert.equal(startOfDay("2025-10-27", BERLIN) - startOfDay("2025-10-26", BERLIN), 25 * 60 * MINUTE);
});

test("a bridge touches its ends, nothing is drawn across an outage, and a value sent on change holds", () => {
  const samples = [0, 1, 2, 3, 9].map((ms) => ({ ms, signals: { heat: ms + 1 }, bridged: ms === 1 }));
  const runs = runsOf(samples, "heat", [{ from: 4, to: 9 }], 20).map(
    ({ bridged, points }) => `${bridged ? "bridged" : "measured"} ${points.map(([, value]) => value)}`,
  );
  assert.deepEqual(runs, ["measured 1", "bridged 1,2,3", "measured 3,4", "measured 10"]);
  const held = [0, 5].map((ms) => ({ ms, signals: { kw: ms }, holds: true }));
  assert.deepEqual(runsOf(held, "kw", [], 20)[0].points.join(" "), "0,0 5,0 5,5 20,5");
});

test("a stretch keeps its true place at any zoom, and is never less than a pixel", () => {
  const stretches = [0, 5, 400].map((from) => ({ from, to: from + 1 }));
  assert.deepEqual(inPixels(stretches, (ms) => ms / 10).join(" "), "0,1 40,41");
});

test("states that share a pixel share its height by their time, and the shortest still shows", () => {
  const stops = [
    { from: 200, to: 225 },
    { from: 399, to: 400 },
  ];
  const running = [
    { from: 0, to: 200 },
    { from: 225, to: 399 },
  ];
  const boxes = stacked([stops, running], (ms) => ms / 100, 0.11);
  assert.deepEqual(
    boxes.map((own) => own.map((box) => box.map((edge) => Number(edge.toFixed(2)))).join(" ")),
    ["2,3,0,0.25 3,4,0,0.1", "0,2,0,1 2,3,0.25,1 3,4,0.1,1"],
  );
});

test("running and stopped have the same colours on every device", () => {
  const held = (/** @type {string} */ value, /** @type {number} */ to) =>
    /** @type {const} */ ({ kind: "held", value, running: value === "AUTO", from: 0, to });
  const states = statesOf([held("STOP", 5), held("SETUP", 3), held("AUTO", 1)]);
  assert.deepEqual(
    states.map(({ value, tone }) => `${value} ${tone}`),
    ["STOP orange", "SETUP lime", "AUTO teal"],
  );
});
