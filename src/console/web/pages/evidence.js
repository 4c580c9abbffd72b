import { get } from "../lib/api.js";
import { counted, sum } from "../lib/format.js";
import { may } from "../lib/session.js";
import { card, day, heading, lineLink, link, muted, none, subject } from "../parts/basics.js";
import { csvButton } from "../parts/download.js";
import { SIGNALS, pairLabel } from "../parts/signals.js";
import { empty } from "../parts/states.js";
import { OPENS, pagedTable } from "../parts/table.js";

/** @param {Api<"Evidence">} row */
function record({ dlq_id, movement_id }) {
  if (dlq_id)
    return may("analyst", "auditor") ? link(`Entry ${dlq_id}`, "dispute", { id: dlq_id }, OPENS) : `Entry ${dlq_id}`;
  return movement_id ? link(`Movement ${movement_id}`, "ledger", { movement_id }, OPENS) : "Line";
}

/** @param {Api<"Evidence">} row */
const line = ({ sku_id, asn_id, dlq_id, movement_id }) =>
  sku_id && asn_id ? lineLink({ sku_id, asn_id }, dlq_id || movement_id ? {} : OPENS) : subject({ sku_id, asn_id });

/** @param {import("../lib/route.js").Params} params */
export async function evidencePage(params) {
  const [title, counts] = [muted(), /** @type {number[]} */ ([])];
  /** @param {string} [cursor] */
  const load = async (cursor) => {
    const page = await get("/v1/signals/evidence", { ...params, cursor });
    counts.push(...page.items.map((row) => row.count));
    title.textContent = `${page.has_more ? "The first " : ""}${counted(sum(counts), "record")}`;
    return page;
  };
  const list = await pagedTable(
    load,
    [
      ["Record", record, "tight"],
      ["Line", line],
      ["Fiscal day", (row) => day(row.fiscal_day), "tight"],
      [
        "Why it counts",
        (row) => [row.detail ?? none(), row.count > 1 && muted(` (counts ${row.count} times)`)],
        "wide",
      ],
    ],
    empty("Nothing is counted now", "A ruling, a repair or later reports have settled what the signal counted."),
  );
  const kind = Object.entries(SIGNALS).find(([name]) => name === params.signal)?.[1];
  return [
    heading(
      kind?.name ?? "Evidence",
      [
        "Exactly what the signal counted",
        ...(params.node ? [" for ", pairLabel(params)] : []),
        `, on the fiscal days ${params.from} to ${params.to}.`,
      ],
      link("All signals", "signals", { from: params.from, to: params.to }, { class: "button quiet", "data-key": "u" }),
      csvButton("evidence", "/v1/signals/evidence", params),
    ),
    card({ title: "Evidence", controls: title }, list),
  ];
}
