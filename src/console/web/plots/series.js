import { svg } from "../lib/dom.js";
import { distinct, instant, number } from "../lib/format.js";
import { toned } from "../parts/basics.js";
import { plot, readout, text, timeAxis, valueAxis } from "./frame.js";
import { extent, linear, valueTicks } from "./scale.js";
import { runsOf, statesOf } from "./trace.js";

/** @import { Area, Key } from "./frame.js" */
/** @import { Sample } from "./trace.js" */
/** @typedef {{ samples: Sample[], outages: number[][], range: number[] }} Series */

/** @type {Record<string, Key>} */
const KEYS = {
  measured: { name: "Measured", tone: "teal", mark: "line" },
  bridged: { name: "Bridged across a clock change", tone: "violet", mark: "dashed" },
  outage: { name: "Outage", tone: "rose", mark: "wash" },
  suspect: { name: "Suspect interval", tone: "amber", mark: "ring" },
};
const STATE_TONES = ["teal", "sand", "blue", "orange", "pink", "lime", "indigo"];
const OTHER_STATES = { name: "Other", tone: "slate" };

/**
 * @param {number[]} range
 * @param {Area} area
 * @returns {(ms: number) => number} Held inside the plot.
 */
const timeScale =
  (range, { left, right }) =>
  (ms) =>
    Math.min(Math.max(linear(range, [left, right])(ms), left), right);

/**
 * @param {number[]} ends
 * @param {Area} area
 * @param {string} style
 * @param {string} tone
 */
const band = ([left, right], { top, bottom }, style, tone) =>
  svg("rect", {
    class: style,
    ...toned(tone),
    x: left,
    y: top,
    width: Math.max(right - left, 1),
    height: bottom - top,
  });

/**
 * @param {Sample[]} samples
 * @param {(ms: number) => number} x
 * @param {(sample: Sample) => [Key, string]} describe
 * @returns {(pointer: number) => import("../lib/dom.js").Child}
 */
const nearest = (samples, x, describe) => (pointer) => {
  const sample = samples.reduce((best, it) =>
    Math.abs(x(it.ms) - pointer) < Math.abs(x(best.ms) - pointer) ? it : best,
  );
  return readout(`${instant(new Date(sample.ms).toISOString())} UTC`, [describe(sample)]);
};

/**
 * @param {Series} series
 * @param {string} name A signal that has at least one number.
 * @param {number[]} spanned Values that the axis always reaches, so that mere noise does not fill the plot.
 */
export function signalPlot({ samples, outages, range }, name, spanned = []) {
  const runs = runsOf(samples, name);
  const known = samples.filter(({ signals }) => typeof signals[name] === "number");
  const suspects = known.filter((sample) => sample.suspect);
  const ticks = valueTicks(extent([...spanned, ...known.map(({ signals }) => Number(signals[name]))]));
  const keys = [
    KEYS.measured,
    runs.some((run) => run.bridged) && KEYS.bridged,
    outages.length > 0 && KEYS.outage,
    suspects.length > 0 && KEYS.suspect,
  ];
  return plot({ label: `${name} over time`, height: 200, keys: keys.filter((key) => key !== false) }, (area) => {
    const [x, y] = [timeScale(range, area), linear(extent(ticks), [area.bottom, area.top])];
    const lines = runs.map(({ bridged, points }) => {
      const d = `M${points.map(([ms, value]) => `${x(ms).toFixed(1)} ${y(value).toFixed(1)}`).join("L")}h0`;
      return svg("path", {
        class: bridged ? "trace dashed" : "trace",
        ...toned(bridged ? KEYS.bridged.tone : KEYS.measured.tone),
        d,
      });
    });
    const bridges = runs
      .filter((run) => run.bridged)
      .map(({ points }) => band(extent(points.map(([ms]) => x(ms))), area, "bridge", KEYS.bridged.tone));
    const rings = suspects.map(({ ms, signals }) =>
      svg("circle", {
        class: "point ring",
        ...toned(KEYS.suspect.tone),
        cx: x(ms),
        cy: y(Number(signals[name])),
        r: 3.5,
      }),
    );
    return {
      shapes: [
        valueAxis(area, ticks, y, name),
        ...outages.map((ends) => band(ends.map(x), area, "wash", KEYS.outage.tone)),
        ...bridges,
        ...lines,
        ...rings,
        timeAxis(area, range, x),
      ],
      readout: nearest(known, x, ({ bridged, signals }) => [
        bridged ? KEYS.bridged : KEYS.measured,
        number(Number(Number(signals[name]).toPrecision(8))),
      ]),
    };
  });
}

/**
 * @param {Series} series
 * @param {string} name
 */
export function statePlot({ samples, outages, range }, name) {
  const states = statesOf(samples, name);
  const names = distinct(states.map(({ state }) => state));
  const keys = new Map(
    names.slice(0, STATE_TONES.length).map((state, at) => [state, { name: state, tone: STATE_TONES[at] }]),
  );
  const legend = [...keys.values(), names.length > keys.size && OTHER_STATES, outages.length > 0 && KEYS.outage];
  return plot({ label: `${name} over time`, height: 74, keys: legend.filter((key) => key !== false) }, (area) => {
    const x = timeScale(range, area);
    return {
      shapes: [
        outages.map((ends) => band(ends.map(x), area, "wash", KEYS.outage.tone)),
        states.map(({ state, from, to }) =>
          band([x(from), x(to)], area, "bar", (keys.get(state) ?? OTHER_STATES).tone),
        ),
        [text(0, 11, name), timeAxis(area, range, x)],
      ],
      readout: nearest(samples, x, ({ signals }) => [
        { ...(keys.get(String(signals[name])) ?? OTHER_STATES), name },
        String(signals[name] ?? "–"),
      ]),
    };
  });
}
