import { get } from "../lib/api.js";
import { card, heading, lineLink } from "../parts/basics.js";
import { csvButton } from "../parts/download.js";
import { LINE, dayFilters, filterBar } from "../parts/forms.js";
import { MOVEMENT_COLUMNS } from "../parts/movements.js";
import { empty } from "../parts/states.js";
import { OPENS, pagedTable } from "../parts/table.js";

const FILTERS = [
  ...LINE,
  { name: "event_type", label: "Event" },
  { name: "receiving_entity", label: "Entity" },
  { name: "winner_node", label: "Winner" },
  ...dayFilters("fiscal_day"),
];

/** @param {import("../lib/route.js").Params} params */
export async function ledgerPage(params) {
  const list = await pagedTable(
    (cursor) => get("/v1/inventory/movements", { ...params, cursor }),
    [["Line", (it) => lineLink(it, OPENS)], ...MOVEMENT_COLUMNS],
    empty("No movement matches", "Ids are matched exactly. A report that waits in the queue is not booked."),
  );
  return [
    heading(
      "Ledger",
      "Every physical movement, once, on its fiscal day.",
      csvButton("movements", "/v1/inventory/movements", params),
    ),
    filterBar("ledger", params, FILTERS),
    card({ title: "Movements" }, list),
  ];
}
