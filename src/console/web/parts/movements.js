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

/** @param {Api<"Movement">} movement */
const asReported = ({ reported_quantity, reported_uom }) =>
  reported_quantity && h("small", {}, "sent as ", quantity({ quantity: reported_quantity, uom: reported_uom }));

/** @param {Api<"Movement">} movement */
const details = ({ event_id, lot, location, reported_sku_id }) =>
  h(
    "small",
    {},
    Object.entries({ id: event_id, lot, at: location, SKU: reported_sku_id })
      .filter(([, value]) => value)
      .map(([name, value], at) => [at > 0 && ", ", `${name} `, id(value)]),
  );

/** @type {import("./table.js").Column<Api<"Movement">>[]} */
export const MOVEMENT_COLUMNS = [
  ["Movement", (it) => it.movement_id, "tight"],
  ["Event", (it) => id(it.event_type)],
  ["Quantity", (it) => [...quantity(it), asReported(it)], "number"],
  ["Amount", amount, "number"],
  ["Instant, UTC", (it) => (it.precision === "day" ? muted("a date alone") : time(it.event_ts))],
  ["Fiscal day", (it) => [day(it.fiscal_day), it.occurred_on && h("small", {}, "occurred on ", day(it.occurred_on))]],
  ["Entity", (it) => id(it.receiving_entity)],
  ["Winner", (it) => [id(it.winner_node), details(it)]],
];

/** @param {Api<"Movement">[]} movements */
export const bookedCard = (movements) =>
  card(
    { title: "Booked now" },
    movements.length
      ? table(movements, MOVEMENT_COLUMNS)
      : empty("Nothing is booked", "No report of this line counts yet."),
  );
