// A dispute's accounts side by side, each with its total and its reports, and where those stand now.

import { h } from "../lib/dom.js";
import { counted, number, utcOffset } from "../lib/format.js";
import { isDateAlone, sidesToPick, statusNow, totalOf } from "./accounts.js";
import { button, card, day, facts, id, link, muted, rawRecord, standingBadge, time } from "./basics.js";
import { quantity } from "./movements.js";
import { empty } from "./states.js";
import { table } from "./table.js";

/** @import { Child } from "../lib/dom.js" */
/** @typedef {Api<"Candidate">} Side */
/** @typedef {Api<"DeadLetter">} Entry */

/**
 * The zone is part of the text, so that it is still the same instant when it is pasted into a correction.
 * @param {string | null | undefined} rfc3339
 */
const inUtc = (rfc3339) => rfc3339 && h("span", {}, time(rfc3339), " UTC");

/** @param {Side} side */
const instantOf = (side) => (isDateAlone(side) ? muted("a date alone") : inUtc(side.event_ts));

/**
 * @param {Side} side
 * @param {Entry} entry
 */
function standing(side, entry) {
  const [status, waitsIn] = [statusNow(side, entry), side.now?.waits_in];
  return [
    status && standingBadge(status, side.action === "cancel"),
    waitsIn && muted(" in ", link(`entry ${waitsIn}`, "dispute", { id: waitsIn })),
  ];
}

/**
 * What a correction or a repair has made of it since.
 * @param {Side} side
 */
function readingNow({ now, ...then }) {
  const isStillADate = isDateAlone(then) && now?.event_ts === then.event_ts;
  const names = /** @type {const} */ (["quantity", "uom", "event_ts", "fiscal_day"]);
  return (
    now?.event_ts &&
    names.some((name) => now[name] !== then[name]) &&
    h(
      "div",
      {},
      h(
        "mark",
        {},
        "Now ",
        quantity(now),
        !isStillADate && [" at ", inUtc(now.event_ts)],
        ", fiscal day ",
        day(now.fiscal_day),
      ),
    )
  );
}

/** @param {Side} side */
const origin = (side) => `batch ${side.batch_id}, ${side.line ? `line ${side.line}` : `index ${side.index}`}`;

/**
 * @param {Side} side
 * @param {Side[]} candidates
 */
function oneReport(side, candidates) {
  /**
   * @param {"uom" | "event_ts" | "fiscal_day" | "receiving_entity" | "event_type"} name
   * @param {Child} shown
   */
  const compared = (name, shown) =>
    side[name] &&
    (candidates.some((other) => !other.redacted && other[name] !== side[name]) ? h("mark", {}, shown) : shown);
  return [
    readingNow(side),
    facts([
      ["Sent to", side.action && h("mark", {}, `${side.action} an earlier report`)],
      ["Stamp as sent", side.raw_ts && id(side.raw_ts)],
      ["Read as", typeof side.utc_offset_s === "number" && utcOffset(side.utc_offset_s)],
      ["Instant", compared("event_ts", instantOf(side))],
      ["Either of", side.possible_instants.length > 0 && side.possible_instants.map((it) => h("div", {}, inUtc(it)))],
      ["Fiscal day", compared("fiscal_day", day(side.fiscal_day))],
      ["Event", compared("event_type", id(side.event_type))],
      ["Entity", compared("receiving_entity", id(side.receiving_entity))],
      ["Trust", side.trust?.toString()],
      ["Came in", origin(side)],
    ]),
    rawRecord(side),
  ];
}

/**
 * @param {Side[]} sides
 * @param {Entry} entry
 */
const severalReports = (sides, entry) => [
  facts([
    ["Event", id(sides[0].event_type)],
    ["Trust", sides[0].trust?.toString()],
  ]),
  table(
    sides,
    [
      ["Instant", (side) => [instantOf(side), h("small", {}, "sent as ", id(side.raw_ts)), readingNow(side)]],
      ["Fiscal day", (side) => [day(side.fiscal_day), h("small", {}, id(side.receiving_entity))], "tight"],
      ["Quantity", (side) => [...quantity(side), side.action && h("small", {}, `to ${side.action}`)], "number"],
      ["Now", (side) => standing(side, entry), "tight"],
    ],
    "scrolls",
  ),
  h(
    "details",
    {},
    h("summary", {}, `${number(sides.length)} raw records`),
    sides.map((side) => [h("small", {}, origin(side)), rawRecord(side)]),
  ),
];

/**
 * @param {Api<"DeadLetter">} entry
 * @param {((side: Side) => void) | false} pick
 */
export function accountCards(entry, pick) {
  const accounts = sidesToPick(entry);
  const totals = accounts.filter(([side]) => !side.redacted).map(totalOf);
  const cards = accounts.map((sides, at) => {
    const [first] = sides;
    if (first.redacted)
      return card({ title: "Hidden" }, empty("Outside your entities", "Your token does not reach this side."));
    const total = totalOf(sides);
    const key = at < 9 && { "data-key": at + 1, "data-hint": `Pick side ${at + 1} as the winner` };
    return card(
      {
        title: [muted(`${at + 1} `), id(first.source_node), " ", ...(sides.length === 1 ? standing(first, entry) : [])],
        controls: pick && button("This one is right", () => pick(first), { ...key }),
      },
      total &&
        h(
          "p",
          { class: "total" },
          h("strong", {}, h(totals.some((other) => other !== total) ? "mark" : "bdi", {}, total)),
          muted(`\u2002in ${counted(sides.length, "report")}`),
        ),
      sides.length === 1 ? oneReport(first, entry.candidates) : severalReports(sides, entry),
    );
  });
  return h("div", { class: "columns narrow" }, cards);
}
