import { h } from "../lib/dom.js";
import { number } from "../lib/format.js";
import { card, day, id, muted, none, time } from "./basics.js";
import { empty } from "./states.js";
import { table } from "./table.js";

/** @param {{ quantity?: string | null, uom?: string | null }} counted */
export const quantity = ({ quantity, uom }) => [quantity && number(quantity), uom && muted(" ", id(uom))];

/** @param {Pick<Api<"Movement">, "fx"> & { amount?: string | null, currency?: string | null }} priced */
export function amount({ amount, currency, fx }) {
  if (!amount) return none();
  const converted = fx?.missing ? "no rate" : `${number(fx?.converted_amount ?? "")} ${fx?.currency}`;
  return [
    number(amount),
    currency && muted(" ", id(currency)),
    fx?.currency && fx.currency !== currency && h("small", {}, converted),
  ];
}

/** @type {import("./table.js").Column<Api<"Movement">>[]} */
export const MOVEMENT_COLUMNS = [
  ["Movement", (it) => it.movement_id, "tight"],
  ["Event", (it) => id(it.event_type)],
  ["Quantity", quantity, "number"],
  ["Amount", amount, "number"],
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
