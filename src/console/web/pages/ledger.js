import { get } from "../lib/api.js";
import { counted, distinct, number, sum } from "../lib/format.js";
import { card, heading, id, lineLink, muted } from "../parts/basics.js";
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

/** @param {Params} params */
async function totalsCard(params) {
  const sums = await sumsOf(params);
  if (!sums) return card({ title: "Over 100,000 movements", hint: "Narrow the filters to have them summed." });
  const title = counted(sum(sums.rows.map((row) => row.movements)), "movement");
  return card(
    { title, hint: !sums.hasAmounts && "Amounts are summed for up to 100,000 movements." },
    table(
      sums.rows,
      [
        ["Event", (row) => id(row.event_type)],
        ["Movements", (row) => number(row.movements), "number"],
        ["Quantity", (row) => (row.quantity ? quantity(row) : muted("levels do not add up")), "number"],
        ["Amount", amount, "number"],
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
