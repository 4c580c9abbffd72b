import { number } from "../lib/format.js";
import { card, day, id, muted, time } from "./basics.js";
import { empty } from "./states.js";
import { table } from "./table.js";

/** @param {{ quantity?: string | null, uom?: string | null }} counted */
export const quantity = ({ quantity, uom }) => [quantity && number(quantity), uom && muted(" ", id(uom))];

/** @type {import("./table.js").Column<Api<"Movement">>[]} */
export const MOVEMENT_COLUMNS = [
  ["Movement", (it) => it.movement_id, "tight"],
  ["Event", (it) => id(it.event_type)],
  ["Quantity", quantity, "number"],
  ["Instant, UTC", (it) => (it.precision === "day" ? muted("a date alone") : time(it.event_ts))],
  ["Fiscal day", (it) => day(it.fiscal_day)],
  ["Entity", (it) => id(it.receiving_entity)],
  ["Winner", (it) => id(it.winner_node)],
];

/** @param {Api<"Movement">[]} movements */
export const bookedCard = (movements) =>
  card(
    { title: "Booked now" },
    movements.length
      ? table(movements, MOVEMENT_COLUMNS)
      : empty("Nothing is booked", "No report of this line counts yet."),
  );
