// From what one node reported for a period down to the ledger's total.

import { get, readPolicy } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { number, signed, words } from "../lib/format.js";
import { card, day, heading, id, lineLink, link } from "../parts/basics.js";
import { csvButton } from "../parts/download.js";
import { filterBar } from "../parts/forms.js";
import { PERIOD_DAYS, chosenPeriod, entityFilter, noEntity } from "../parts/period.js";
import { empty, later } from "../parts/states.js";
import { OPENS, pagedTable } from "../parts/table.js";

/** @typedef {ReturnType<typeof chosenPeriod> & { node: string }} Query */

/** @type {Api<"TieOutKind">[]} */
const KINDS = ["timing", "disputed", "discarded", "adjusted", "unconfirmed"];

/** @param {Query} query */
const totals = (query) =>
  pagedTable(
    () => get("/v1/inventory/tie-out", query),
    [
      ["Event", (it) => [id(it.event_type), it.uom && h("small", {}, id(it.uom))]],
      ["Reported", (it) => h("strong", {}, number(it.reported)), "number"],
      ...KINDS.map(
        (kind) =>
          /** @type {import("../parts/table.js").Column<Api<"TieOut">>} */ ([
            words(kind),
            (it) => signed(it[kind]),
            "number",
          ]),
      ),
      ["Ledger", (it) => h("strong", {}, number(it.ledger)), "number"],
    ],
    empty("Nothing to tie out", "This node has reported nothing in the period."),
  );

/** @param {Query} query */
const items = (query) =>
  pagedTable(
    (cursor) => get("/v1/inventory/tie-out/items", { ...query, cursor }),
    [
      ["Line", (it) => [lineLink(it, OPENS), h("small", {}, id(it.event_type))]],
      ["Kind", (it) => words(it.kind)],
      ["Quantity", (it) => [signed(it.quantity), it.uom && " ", it.uom && id(it.uom)], "number"],
      ["Node's day", (it) => day(it.local_day), "tight"],
      ["Fiscal day", (it) => day(it.fiscal_day), "tight"],
      ["Why", (it) => [it.detail, " ", it.dlq_id && link(`Entry ${it.dlq_id}`, "dispute", { id: it.dlq_id })], "wide"],
    ],
    empty("No reconciling item", "The node's reports and the ledger agree on every line."),
  );

/** @param {import("../lib/route.js").Params} params */
export async function tieOutPage(params) {
  const { policy } = await readPolicy();
  const query = { ...chosenPeriod(policy, params), node: params.node ?? "" };
  const lead = "A node's reported total, and each item between it and the ledger's.";
  if (!query.entity) return [heading("Tie-out", lead), noEntity()];
  const nodes = {
    name: "node",
    label: "Node",
    options: [["", "Choose"], ...Object.keys(policy.nodes).map((it) => [it])],
  };
  const bar = filterBar("tie-out", query, [nodes, entityFilter(policy), ...PERIOD_DAYS]);
  if (!query.node)
    return [heading("Tie-out", lead), bar, empty("Choose a node", "Its reports count by its own local day.")];
  return [
    heading("Tie-out", lead),
    bar,
    card(
      {
        title: "Totals",
        hint: "Each row adds up exactly.",
        controls: csvButton("tie-out", "/v1/inventory/tie-out", query),
      },
      later(() => totals(query)),
    ),
    card(
      { title: "Reconciling items", controls: csvButton("tie-out-items", "/v1/inventory/tie-out/items", query) },
      later(() => items(query)),
    ),
  ];
}
