// The evidence that each movement near a period's end is on the right side of it.

import { get, readPolicy } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { number, utcOffset } from "../lib/format.js";
import { badge, card, day, heading, id, lineLink, none, statusBadge, time } from "../parts/basics.js";
import { csvButton } from "../parts/download.js";
import { filterBar } from "../parts/forms.js";
import { PERIOD_DAYS, chosenPeriod, entityFilter, noEntity } from "../parts/period.js";
import { empty, later } from "../parts/states.js";
import { OPENS, pagedTable } from "../parts/table.js";

/** @typedef {Api<"CutOffRow">} Row */
/** @typedef {import("../parts/table.js").Column<Row>} Column */

/** @type {Column[]} */
const MOVEMENT = [
  ["Line", (it) => [lineLink(it, OPENS), h("small", {}, id(it.event_type))]],
  ["Quantity", (it) => [number(it.quantity), it.uom && " ", it.uom && id(it.uom)], "number"],
  ["Fiscal day", (it) => day(it.fiscal_day), "tight"],
];

/** @param {Row} it */
const stamp = (it) => [
  id(it.raw_ts),
  typeof it.utc_offset_s === "number" && h("small", {}, utcOffset(it.utc_offset_s)),
];

/** @type {{ section: Api<"CutOffSection">, title: string, hint: string, columns: Column[] }[]} */
const SECTIONS = [
  {
    section: "near_end",
    title: "Near the end",
    hint: "One row for each node's report of a movement.",
    columns: [
      ["Node", (it) => [id(it.node), h("small", {}, it.is_booked ? "booked" : "not booked itself")]],
      ["It reports", (it) => (it.reported_quantity ? number(it.reported_quantity) : none()), "number"],
      ["Its own stamp", stamp],
      ["Its local day", (it) => [day(it.local_day), " ", it.crosses_end && badge("Other period", "amber")]],
    ],
  },
  {
    section: "booked_later",
    title: "Booked in a later period",
    hint: "Movements that occurred in this period or before it, and were booked after their own.",
    columns: [
      ["Occurred on", (it) => day(it.occurred_on)],
      ["Node", (it) => id(it.node)],
    ],
  },
  {
    section: "in_transit",
    title: "In transit at the end",
    hint: "Dispatched less received, with the day of the oldest dispatch that is left.",
    columns: [["Dispatched, UTC", (it) => time(it.event_ts)]],
  },
  {
    section: "changed_after_close",
    title: "Changed after its first close",
    hint: "By an override, or while it was reopened.",
    columns: [
      ["Change", (it) => it.change && statusBadge(it.change)],
      [
        "Before",
        (it) => (it.previous_quantity ? [number(it.previous_quantity), " on ", day(it.previous_fiscal_day)] : none()),
      ],
      ["When, UTC", (it) => time(it.changed_at), "tight"],
      ["Why", (it) => [it.cause, h("small", {}, id(it.changed_by))], "wide"],
    ],
  },
];

/** @param {import("../lib/route.js").Params} params */
export async function cutOffPage(params) {
  const { policy } = await readPolicy();
  const query = { ...chosenPeriod(policy, params), days: params.days || "5" };
  const lead = "The evidence that each movement is on the right side of the period's end.";
  if (!query.entity) return [heading("Cut-off", lead), noEntity()];
  const sections = SECTIONS.map(({ section, title, hint, columns }) =>
    card(
      { title, hint },
      later(() =>
        pagedTable(
          (cursor) => get("/v1/inventory/cut-off", { ...query, days: Number(query.days), section, cursor, limit: 50 }),
          [...MOVEMENT, ...columns],
          empty("None"),
          "scrolls",
        ),
      ),
    ),
  );
  const days = { name: "days", label: "Days either side", type: "number" };
  return [
    heading("Cut-off", lead, csvButton("cut-off", "/v1/inventory/cut-off", query)),
    filterBar("cut-off", query, [entityFilter(policy), ...PERIOD_DAYS, days]),
    sections,
  ];
}
