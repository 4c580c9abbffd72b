import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { counted, distinct, exactSum, number, sum } from "../lib/format.js";
import { card, heading, id, lineLink, muted, none } from "../parts/basics.js";
import { csvButton } from "../parts/download.js";
import { LINE, dayFilters, filterBar } from "../parts/forms.js";
import { MOVEMENT_COLUMNS, amount, quantity } from "../parts/movements.js";
import { empty, later } from "../parts/states.js";
import { OPENS, pagedTable, table } from "../parts/table.js";

/** @import { Params } from "../lib/route.js" */

/** The filters that the running totals know, which cover a ledger of any size but have no amounts. */
const TOTALS_FILTERS = ["event_type", "receiving_entity", "fiscal_day", "fiscal_day_from", "fiscal_day_to"];

/** @param {string[]} entities */
const filters = (entities) => [
  ...LINE,
  { name: "event_type", label: "Event" },
  { name: "receiving_entity", label: "Entity", options: [["", "Any"], ...entities.map((name) => [name])] },
  { name: "winner_node", label: "Winner" },
  ...dayFilters("fiscal_day"),
];

/**
 * @param {Params} params
 * @returns {Promise<{ rows: Api<"MovementSum">[], hasAmounts: boolean } | null>}
 */
async function sumsOf(params) {
  const { is_complete, items } = await get("/v1/inventory/movements/sums", params);
  if (is_complete) return { rows: items, hasAmounts: true };
  if (!Object.keys(params).every((name) => TOTALS_FILTERS.includes(name))) return null;
  const totals = await get("/v1/inventory/totals", { ...params, group_by: "event_type", limit: 5000 });
  return { rows: totals.items.filter((row) => row.movements > 0), hasAmounts: false };
}

/** @param {Api<"MovementSum">[]} rows */
const countOf = (rows) => sum(rows.map((row) => row.movements));

/** @param {Api<"MovementSum">[]} rows Of one event type and unit. */
const totalQuantity = (rows) =>
  rows[0].quantity
    ? quantity({ quantity: exactSum(rows.map((row) => row.quantity ?? "0")), uom: rows[0].uom })
    : muted("levels do not add up");

/** @param {Api<"MovementSum">[]} rows Of one event type and unit. */
function amounts(rows) {
  const priced = rows.filter((row) => row.amount);
  const unpriced = countOf(rows) - countOf(priced);
  if (!priced.length) return none();
  return [
    ...priced.map((row, at) => h("span", {}, at > 0 && ", ", amount(row))),
    unpriced > 0 && h("small", {}, `${counted(unpriced, "movement has", "movements have")} no amount`),
  ];
}

/** @param {Params} params */
async function totalsCard(params) {
  const sums = await sumsOf(params);
  if (!sums) return card({ title: "Over 100,000 movements", hint: "Narrow the filters to have them summed." });
  const title = counted(countOf(sums.rows), "movement");
  return card(
    { title, hint: !sums.hasAmounts && "Amounts are summed for up to 100,000 movements." },
    table(
      [...Map.groupBy(sums.rows, (row) => JSON.stringify([row.event_type, row.uom])).values()],
      [
        ["Event", ([first]) => id(first.event_type)],
        ["Movements", (rows) => number(countOf(rows)), "number"],
        ["Quantity", totalQuantity, "number"],
        ["Amounts", (rows) => (sums.hasAmounts ? amounts(rows) : none()), "wide"],
      ],
      "scrolls",
    ),
  );
}

/** @param {Params} params */
export async function ledgerPage(params) {
  let shown = 0;
  /** @param {string} [cursor] */
  const load = async (cursor) => {
    const page = await get("/v1/inventory/movements", { ...params, cursor });
    shown += page.items.length;
    return page;
  };
  const [list, byEntity] = await Promise.all([
    pagedTable(
      load,
      [["Line", (it) => lineLink(it, OPENS)], ...MOVEMENT_COLUMNS],
      empty("No movement matches", "A report that waits in the queue is not booked."),
    ),
    get("/v1/inventory/totals", { group_by: "receiving_entity", limit: 5000 }),
  ]);
  return [
    heading(
      "Ledger",
      "Every physical movement, once, on its fiscal day.",
      csvButton("movements", "/v1/inventory/movements", params),
    ),
    filterBar("ledger", params, filters(distinct(byEntity.items.map((row) => row.receiving_entity)))),
    shown > 0 && later(() => totalsCard(params)),
    card({ title: "Movements" }, list),
  ];
}
