// What a repair would change, or has changed.

import { counted, number, signed } from "../lib/format.js";
import { dayPlot, seriesOf } from "../plots/bars.js";
import { card, columns, day, id, lineLink, muted, stats } from "./basics.js";
import { notice } from "./states.js";
import { table } from "./table.js";

/** @typedef {Pick<Api<"Repair">, "counts" | "quantity_by_day" | "day_changes">} Effects */

const TONES = ["teal", "blue", "amber", "violet", "rose", "green", "orange", "slate"];

/**
 * Event types stand apart, and so do units, since neither adds up with another.
 * @param {Effects["quantity_by_day"]} rows
 */
function quantityPlot(rows) {
  const kinds = [...Map.groupBy(rows, (row) => (row.uom ? `${row.event_type} in ${row.uom}` : row.event_type))];
  const series = kinds.map(([name, own], at) =>
    seriesOf({ name, tone: TONES[at % TONES.length] }, own, (row) => [row.fiscal_day, Number(row.quantity_change)]),
  );
  return dayPlot({ label: "Change in booked quantity by fiscal day", unit: "change in quantity" }, series);
}

/** @param {Effects["quantity_by_day"]} rows */
export const dayTable = (rows) =>
  table(
    rows,
    [
      ["Fiscal day", (row) => day(row.fiscal_day)],
      ["Entity", (row) => id(row.receiving_entity)],
      ["Event", (row) => id(row.event_type)],
      ["Movements", (row) => signed(row.movements_change), "number"],
      ["Quantity", (row) => [signed(row.quantity_change), row.uom && muted(" ", id(row.uom))], "number"],
    ],
    "scrolls",
  );

/** @param {Effects} effects */
export function effectsView({ counts, quantity_by_day, day_changes }) {
  const { lines_skipped_closed: closed, lines_skipped_out_of_reach: unreached } = counts;
  const bookings = counts.bookings_added + counts.bookings_amended + counts.bookings_withdrawn;
  return [
    stats([
      {
        label: "Entries that clear",
        value: number(counts.entries_cleared),
        note: `${number(counts.entries_opened)} newly opened`,
        tone: counts.entries_cleared > 0 && "green",
      },
      {
        label: "Bookings that change day",
        value: number(counts.bookings_changing_day),
        note: `of ${number(counts.bookings_amended)} amended`,
      },
      {
        label: "Bookings that change at all",
        value: number(bookings),
        note: `${number(counts.bookings_added)} added, ${number(counts.bookings_withdrawn)} withdrawn`,
      },
      {
        label: "Records read again",
        value: number(counts.records_read),
        note: `${number(counts.records_changed)} change, partners' included`,
      },
      counts.readings_moved > 0 && {
        label: "Readings that move",
        value: number(counts.readings_moved),
        note: "to another instant",
      },
    ]),
    closed > 0 &&
      notice(
        "amber",
        `${counted(closed, "line")} skipped`,
        "They have bookings in a closed period. Only a repair with the override changes those.",
      ),
    unreached > 0 &&
      notice("amber", `${counted(unreached, "line")} skipped`, "They reach outside the entities of the token."),
    quantity_by_day.length > 0 &&
      card({ title: "Quantity by fiscal day", hint: "What each day gains or loses" }, quantityPlot(quantity_by_day)),
    columns(
      quantity_by_day.length > 0 && card({ title: "By day and entity" }, dayTable(quantity_by_day)),
      day_changes.length > 0 &&
        card(
          {
            title: "Bookings that change day",
            controls: day_changes.length < counts.bookings_changing_day && muted(`The first ${day_changes.length}`),
          },
          table(
            day_changes,
            [
              ["Line", (row) => lineLink(row)],
              ["Quantity", (row) => number(row.quantity), "number"],
              ["From", (row) => day(row.from)],
              ["To", (row) => day(row.to)],
            ],
            "scrolls",
          ),
        ),
    ),
  ];
}
