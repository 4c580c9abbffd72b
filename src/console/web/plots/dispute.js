// A dispute's accounts on one UTC axis. Each has a lane that is cut at its own local midnights.

import { svg } from "../lib/dom.js";
import { DAY, HOUR, SECOND, clock, distinct, instant, shortDay, span, utcOffset } from "../lib/format.js";
import { clockAsRead, localDays, zoneClock } from "../lib/zones.js";
import { isDateAlone, sidesToPick, statusNow } from "../parts/accounts.js";
import { toned } from "../parts/basics.js";
import { plot, text, timeAxis } from "./frame.js";
import { extent, linear } from "./scale.js";

/** @import { Area } from "./frame.js" */
/** @typedef {{ name: string, note: string, clock: import("../lib/zones.js").Clock, instants: number[], tone?: string, isSettled?: boolean, hasNoTime?: boolean }} Lane */

const LANE = 58;
const BAND = 44;
const MOST_SIDES = 8;
const MOST_DAYS = 200;

/** @param {string} name */
const clipped = (name) => ([...name].length > 19 ? `${[...name].slice(0, 18).join("")}…` : name);

/**
 * @param {Api<"DeadLetter">} entry
 * @param {Required<Api<"Policy">>} policy
 * @returns {Lane[]}
 */
function lanesOf(entry, policy) {
  const { candidates } = entry;
  const sides = sidesToPick(entry)
    .slice(0, MOST_SIDES)
    .flatMap((account, at) => {
      const [side] = account;
      const instants = account.flatMap((it) => (it.event_ts ? [it.event_ts] : it.possible_instants)).map(Date.parse);
      if (!instants.length) return [];
      const source = side.source_node ?? "";
      const hasNoTime = account.every(isDateAlone);
      const zone = hasNoTime
        ? policy.entities[side.receiving_entity ?? ""]?.fiscal_zone
        : (policy.nodes[source] ?? policy.plants[source])?.timezone;
      const offset = side.utc_offset_s ?? zoneClock(zone)?.(instants[0]) ?? 0;
      return [
        {
          name: `${at + 1}  ${source}`,
          note: hasNoTime ? "a date alone" : side.event_ts ? `read as ${utcOffset(offset)}` : "in a repeated hour",
          clock: clockAsRead(zone, instants[0], offset),
          instants: distinct(instants).sort((one, other) => one - other),
          tone: statusNow(side, entry) === "DEAD_LETTERED" ? "amber" : "teal",
          isSettled: Boolean(side.event_ts),
          hasNoTime,
        },
      ];
    });
  const books = distinct(candidates.map((side) => side.receiving_entity)).flatMap((entity) => {
    const zone = policy.entities[entity]?.fiscal_zone;
    const fiscal = zoneClock(zone);
    return fiscal ? [{ name: `Fiscal days, ${entity}`, note: zone, clock: fiscal, instants: [] }] : [];
  });
  return sides.length ? [...sides, ...books] : [];
}

/**
 * @param {Lane} lane
 * @param {number} top
 * @param {number[]} range
 * @param {(ms: number) => number} x
 */
function drawLane(lane, top, [from, to], x) {
  const days =
    to - from > MOST_DAYS * DAY
      ? lane.instants.flatMap((ms) => localDays(lane.clock, ms, ms))
      : localDays(lane.clock, from, to);
  const bands = days.map(({ date, start, end }) => {
    const [left, right] = [x(Math.max(start, from)), x(Math.min(end, to))];
    return svg(
      "g",
      {},
      svg("rect", { class: (date / DAY) % 2 ? "day odd" : "day", x: left, y: top, width: right - left, height: BAND }),
      start > from && svg("line", { class: "midnight", x1: left, x2: left, y1: top, y2: top + BAND }),
      right - left > 48 && text(left + 6, top + 14, shortDay(date)),
    );
  });
  const marks = lane.instants.map((ms, at) => {
    const isLeft = lane.instants.length > 1 ? at === 0 : ms > from + (to - from) * 0.85;
    return svg(
      "g",
      toned(lane.tone ?? "slate"),
      svg("circle", { class: lane.isSettled ? "point" : "point ring", cx: x(ms), cy: top + 29, r: 6 }),
      // Only the first and the last have room for a label.
      (at === 0 || at === lane.instants.length - 1) &&
        text(
          x(ms) + (isLeft ? -11 : 11),
          top + 33,
          lane.hasNoTime ? "this day" : `${clock(ms + lane.clock(ms) * SECOND)} local`,
          isLeft ? "strong end" : "strong",
        ),
    );
  });
  return svg(
    "g",
    {},
    text(0, top + 19, clipped(lane.name), "strong"),
    text(0, top + 35, clipped(lane.note)),
    bands,
    marks,
  );
}

/**
 * The distance from the first candidate to the last, above the lanes.
 * @param {number[]} ends
 * @param {number} count Of the instants.
 * @param {Area} area
 * @param {(ms: number) => number} x
 */
const drawGap = ([first, last], count, { top }, x) =>
  svg(
    "g",
    {},
    last > first && svg("path", { class: "bracket", d: `M${x(first)} ${top - 4}v-6H${x(last)}v6` }),
    text(
      (x(first) + x(last)) / 2,
      top - 16,
      last > first ? `${span(last - first)} ${count > 2 ? "from first to last" : "apart"}` : "the same instant",
      "strong middle",
    ),
  );

/**
 * Null if no candidate's stamp could be placed.
 * @param {Api<"DeadLetter">} entry
 * @param {Required<Api<"Policy">>} policy
 */
export function disputePlot(entry, policy) {
  const lanes = lanesOf(entry, policy);
  if (!lanes.length) return null;
  const instants = lanes.flatMap((lane) => lane.instants);
  const hasGap = instants.length > 1 && !lanes.some((lane) => lane.hasNoTime);
  const watermarks = entry.watermark ? [Date.parse(entry.watermark)] : [];
  const [first, last] = extent([...instants, ...watermarks]);
  // Half a day on each side is sure to show every lane a midnight.
  const margin = Math.max(13 * HOUR, (last - first) / 8);
  const range = [first - margin, last + margin];
  /** @type {(import("./frame.js").Key | false)[]} */
  const keys = [
    lanes.some((lane) => lane.tone === "amber") && { name: "Held", tone: "amber", mark: "dot" },
    lanes.some((lane) => lane.tone === "teal") && { name: "Not held", tone: "teal", mark: "dot" },
    lanes.some((lane) => lane.isSettled === false) && {
      name: "One of two possible instants",
      tone: "amber",
      mark: "ring",
    },
    { name: "Local midnight", tone: "slate", mark: "line" },
    entry.stream === "inventory" && {
      name: entry.watermark ? `Watermark, ${instant(entry.watermark)} UTC` : "No watermark to show",
      tone: "violet",
      mark: "dashed",
    },
  ];
  const frame = {
    label: `The candidates on one time axis: ${entry.detail}`,
    height: lanes.length * LANE + 72,
    left: 150,
    top: 32,
  };
  return plot({ ...frame, keys: keys.filter((key) => key !== false) }, (area) => {
    const x = linear(range, [area.left, area.right]);
    /**
     * @param {number} ms
     * @param {string} style
     */
    const rule = (ms, style) => svg("line", { class: style, x1: x(ms), x2: x(ms), y1: area.top - 4, y2: area.bottom });
    return {
      shapes: [
        instants.map((ms) => rule(ms, "guide")),
        watermarks.flatMap((ms) => [
          rule(ms, "watermark"),
          text(x(ms) + 6, area.bottom - 7, "watermark", "watermark-name"),
        ]),
        lanes.map((lane, at) => drawLane(lane, area.top + at * LANE, range, x)),
        [hasGap && drawGap(extent(instants), instants.length, area, x), timeAxis(area, range, x)],
      ],
    };
  });
}
