// What does not tie out, oldest first.

import { failedWith, get, post } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { counted, number, words } from "../lib/format.js";
import { only, refresh } from "../lib/route.js";
import { may } from "../lib/session.js";
import { badge, button, card, day, heading, id, lineLink, link, none, time } from "../parts/basics.js";
import { closeDialogs, openDialog } from "../parts/dialog.js";
import { csvButton } from "../parts/download.js";
import { LINE, filterBar, form, noteField } from "../parts/forms.js";
import { empty, later, toast } from "../parts/states.js";
import { OPENS, pagedTable, table } from "../parts/table.js";

/** @import { Params } from "../lib/route.js" */
/** @typedef {Api<"Break">} Break */
/** @typedef {import("../parts/table.js").Column<Break>} Column */

const KINDS = ["unconfirmed", "over_received", "short_received", "over_invoiced"];
const MOST_ACCEPTED = 1000;

const FILTERS = [
  { name: "kind", label: "Kind", options: [["", "Any"], ...KINDS.map((kind) => [kind, words(kind)])] },
  ...LINE,
  { name: "node", label: "Node" },
  { name: "entity", label: "Entity" },
  { name: "min_age_days", label: "Least age, days", type: "number" },
  { name: "day_to", label: "Up to fiscal day", type: "date" },
  {
    name: "status",
    label: "Status",
    options: [
      ["", "Open"],
      ["accepted", "Accepted"],
    ],
  },
];

/** @param {Break} it */
const quantityOf = (it) => (it.quantity ? [number(it.quantity), it.uom && " ", it.uom && id(it.uom)] : none());

/** @type {Column[]} */
const COLUMNS = [
  ["Line", (it) => lineLink(it, OPENS)],
  ["Kind", (it) => [words(it.kind), " ", it.in_dispute && badge("In the queue", "amber")]],
  ["Node", (it) => [id(it.node), h("small", {}, id(it.receiving_entity))]],
  ["Quantity", quantityOf, "number"],
  ["Since", (it) => day(it.fiscal_day), "tight"],
  ["Days", (it) => number(it.age_days), "number"],
  ["What", (it) => it.detail, "wide"],
];

/** @type {Column} */
const ACCEPTED = [
  "Accepted",
  (it) => [it.note, h("small", {}, id(it.accepted_by), " at ", time(it.accepted_at))],
  "wide",
];

/** @param {Break[]} chosen */
function openAcceptance(chosen) {
  /** @param {Params} values */
  const act = async ({ note }) => {
    const break_ids = chosen.map((it) => it.break_id);
    const { accepted } = await post("/v1/inventory/breaks/acceptances", { break_ids, note });
    closeDialogs();
    toast(`${counted(accepted, "break")} accepted.`);
    refresh();
  };
  /** @param {unknown} error */
  const remedy = (error) => failedWith(error, 409) && button("Load the list again", refresh);
  openDialog(
    `Accept ${counted(chosen.length, "break")}`,
    form(
      { submit: "Accept", act, remedy },
      h("p", {}, "No booking changes. An accepted break leaves this list, and returns if its quantity changes."),
      table(chosen, COLUMNS.slice(0, 4), "scrolls"),
      noteField("Why is it as it should be?"),
    ),
  );
}

/** The tick boxes, and the button that accepts what is ticked. */
function ticks() {
  /** @type {Map<HTMLInputElement, Break>} */
  const rows = new Map();
  const chosen = () => [...rows].flatMap(([box, it]) => (box.checked ? [it] : []));
  const accept = button("Accept with a note", () => openAcceptance(chosen()), { class: "primary", disabled: true });
  const show = () => (accept.disabled = chosen().length === 0 || chosen().length > MOST_ACCEPTED);
  const tickAll = () => {
    [...rows.keys()].forEach((box, at) => (box.checked = all.checked && at < MOST_ACCEPTED));
    show();
  };
  /** @type {HTMLInputElement} */
  const all = h("input", { type: "checkbox", "aria-label": "Select all that are shown", onchange: tickAll });
  /** @param {Break} it */
  const boxFor = (it) => {
    const box = h("input", { type: "checkbox", "aria-label": `Select ${it.sku_id} on ${it.asn_id}`, onchange: show });
    rows.set(box, it);
    return h("label", { class: "tick" }, box);
  };
  return { accept, column: /** @type {Column} */ ([all, boxFor, "tight"]) };
}

/** @param {Params} params */
async function ageing(params) {
  const period = only(params, ["entity", "day_to"]);
  const { items } = await get("/v1/inventory/breaks/summary", period);
  return card(
    {
      title: "Open breaks by age",
      hint: "In days since the movement. Only the entity and the day narrow these counts.",
    },
    table(items, [
      ["Kind", (it) => link(words(it.kind), "breaks", { ...period, kind: it.kind }), "wide"],
      ["Up to 7", (it) => number(it.up_to_7_days), "number"],
      ["8 to 30", (it) => number(it.up_to_30_days), "number"],
      ["31 to 90", (it) => number(it.up_to_90_days), "number"],
      ["Over 90", (it) => number(it.over_90_days), "number"],
      ["All", (it) => number(it.count), "number"],
    ]),
  );
}

/** @param {Params} params */
export async function breaksPage(params) {
  const isAccepted = params.status === "accepted";
  const selection = may("analyst") && !isAccepted ? ticks() : null;
  const list = await pagedTable(
    (cursor) => get("/v1/inventory/breaks", { ...params, cursor }),
    [...(selection ? [selection.column] : []), ...COLUMNS, ...(isAccepted ? [ACCEPTED] : [])],
    empty("No break matches", "A break clears itself when the missing report comes."),
  );
  return [
    heading(
      "Breaks",
      "What a node has not confirmed, and lines whose dispatches, receipts and invoices differ.",
      csvButton("breaks", "/v1/inventory/breaks", params),
    ),
    filterBar("breaks", params, FILTERS),
    !isAccepted && later(() => ageing(params)),
    card({ title: "Oldest first", controls: selection?.accept }, list),
  ];
}
