import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { DAY, isoDay, number, words } from "../lib/format.js";
import {
  actions,
  button,
  card,
  day,
  facts,
  heading,
  id,
  link,
  none,
  rawRecord,
  reasonLabel,
  statusBadge,
  subject,
  time,
} from "../parts/basics.js";
import { openDialog } from "../parts/dialog.js";
import { csvButton } from "../parts/download.js";
import { LINE, REASON, dayFilters, filterBar } from "../parts/forms.js";
import { empty } from "../parts/states.js";
import { OPENS, pagedTable } from "../parts/table.js";

/** @typedef {Api<"AuditEntry">} Entry */

/** @type {Api<"ResolveStatus">[]} */
const STATUSES = ["RESOLVED", "COLLAPSED", "DUPLICATE", "DEAD_LETTERED", "DISCARDED"];
/** @type {Record<Api<"EntryKind">, string>} */
const KINDS = {
  report: "Report",
  status: "Status change",
  refiled: "Refiled",
  withdrawal: "Withdrawal",
  batch: "Batch",
  reading: "Reading",
  policy: "Policy",
  rates: "Rates",
  proposal: "Proposal",
  ruling: "Ruling",
  acceptance: "Accepted break",
  repair: "Repair",
  export: "Export",
  read: "Read",
  refusal: "Refusal",
  revocation: "Revocation",
  upgrade: "Upgrade",
  rebuild: "Rebuild",
};

/** @param {string[]} names */
const anyOf = (names) => [["", "Any"], ...names.map((name) => [name, words(name)])];

const FILTERS = [
  ...LINE,
  { name: "node", label: "Node or plant" },
  { name: "entity", label: "Entity" },
  { name: "actor", label: "Actor" },
  { name: "batch_id", label: "Batch" },
  { name: "kind", label: "Kind", options: [["", "Any"], ...Object.entries(KINDS)] },
  { name: "resolve_status", label: "Status", options: anyOf(STATUSES) },
  REASON,
  ...dayFilters("fiscal_day"),
  ...dayFilters("recorded", "Recorded (UTC)"),
];

/**
 * The API takes the time of recording as instants, and leaves out the range's end.
 * @param {import("../lib/route.js").Params} params
 */
function asQuery({ recorded_from, recorded_to, ...others }) {
  const end = Date.parse(recorded_to) + DAY;
  return {
    ...(recorded_from && { resolved_from: `${recorded_from}T00:00:00Z` }),
    ...(recorded_to && { resolved_before: end ? `${isoDay(end)}T00:00:00Z` : recorded_to }),
    ...others,
  };
}

/** @param {Entry} entry */
function openEntry({ raw, raw_columns, ...entry }) {
  const { seq, sku_id, asn_id, dlq_id } = entry;
  const about = sku_id && asn_id ? { sku_id, asn_id } : dlq_id && { dlq_id };
  const given = Object.entries(entry).filter(([, value]) => value !== null);
  const content = h(
    "div",
    { class: "form" },
    facts(given.map(([name, value]) => [name, id(String(value))])),
    rawRecord({ raw, raw_columns }),
    about && actions(link("Explain", "explain", about, { class: "button primary" })),
  );
  openDialog(`Audit entry ${number(seq)}`, content);
}

/** @type {import("../parts/table.js").Column<Entry>[]} */
export const ENTRY_COLUMNS = [
  ["Seq", (it) => button(number(it.seq), () => openEntry(it), { class: "link", ...OPENS }), "tight"],
  ["Recorded, UTC", (it) => [time(it.resolved_at), h("small", {}, id(it.actor))], "tight"],
  ["Kind", (it) => KINDS[it.kind], "tight"],
  [
    "About",
    (it) =>
      it.source_node || it.sku_id
        ? [
            subject({ ...it, plant_id: it.device_id && it.entity }),
            h("small", {}, id(it.source_node), it.event_type && ` · ${it.event_type}`),
          ]
        : none(),
  ],
  [
    "Status then",
    (it) => [
      it.resolve_status ? statusBadge(it.resolve_status) : none(),
      it.failure_reason && h("small", {}, reasonLabel(it.failure_reason)),
    ],
    "tight",
  ],
  ["Detail", (it) => it.detail ?? it.cause, "wide"],
  ["Fiscal day, entity", (it) => [day(it.fiscal_day), it.entity && h("small", {}, id(it.entity))], "tight"],
];

/** @param {import("../lib/route.js").Params} params */
export async function auditPage(params) {
  const list = await pagedTable(
    (cursor) => get("/v1/audit", { ...asQuery(params), cursor }),
    ENTRY_COLUMNS,
    empty("No entry matches", "A filter on fiscal days finds only entries about inventory reports."),
  );
  return [
    heading(
      "Search the audit",
      "Every decision, in the order it was committed. Your own reads are recorded too.",
      csvButton("audit", "/v1/audit", params, asQuery),
    ),
    filterBar("audit", params, FILTERS, { submit: "Search" }),
    card({ title: "Entries" }, list),
  ];
}
