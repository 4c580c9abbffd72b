import { get, readPolicy } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { counted, distinct, number } from "../lib/format.js";
import { only, refresh } from "../lib/route.js";
import { may } from "../lib/session.js";
import {
  actions,
  badge,
  button,
  card,
  day,
  heading,
  id,
  link,
  muted,
  reasonLabel,
  statusBadge,
  subject,
} from "../parts/basics.js";
import { causeList } from "../parts/causes.js";
import { csvButton } from "../parts/download.js";
import { LINE, REASON, STREAM, dayFilters, filterBar } from "../parts/forms.js";
import { openRuling, rulingButtons } from "../parts/ruling.js";
import { empty } from "../parts/states.js";
import { OPENS, pagedTable } from "../parts/table.js";

/** @import { Params } from "../lib/route.js" */
/** @typedef {Api<"DeadLetter">} Entry */

const MOST_SELECTED = 1000;
const SUMMARY_FILTERS = ["status", "failure_reason", "stream", "node", "entity", "day_from", "day_to"];

/** The list that was looked at last, which a dispute's page steps through. */
export const lastQueue = { params: /** @type {Params} */ ({}), ids: /** @type {string[]} */ ([]) };

/**
 * @param {Required<Api<"Policy">>} policy
 * @returns {import("../parts/forms.js").Filter[]}
 */
const filters = (policy) => [
  ...LINE,
  { name: "node", label: "Node or plant", suggestions: Object.keys({ ...policy.nodes, ...policy.plants }) },
  REASON,
  STREAM,
  {
    name: "status",
    label: "Status",
    options: [
      ["", "Open"],
      ["cleared", "Cleared"],
      ["resolved", "Resolved"],
      ["any", "Any"],
    ],
  },
  ...dayFilters("day"),
];

/**
 * The tick boxes, and the bar of rulings that shows while any is ticked.
 * @param {Required<Api<"Policy">>} policy
 */
function selection(policy) {
  /** @type {Map<HTMLInputElement, Entry>} */
  const boxes = new Map();
  const chosen = () => [...boxes].filter(([box]) => box.checked).map(([, entry]) => entry);
  const count = h("strong");
  const update = () => {
    const ticked = chosen().length;
    count.textContent = `${number(ticked)} selected`;
    bar.hidden = ticked === 0;
    all.checked = ticked > 0;
    all.indeterminate = ticked > 0 && ticked < boxes.size;
  };
  /** @param {boolean} checked */
  const setAll = (checked) => {
    [...boxes.keys()].forEach((box, at) => (box.checked = checked && at < MOST_SELECTED));
    update();
  };
  const hint = "Select all that are shown";
  /** @type {HTMLInputElement} */
  const all = h("input", {
    type: "checkbox",
    "aria-label": hint,
    "data-key": "a",
    "data-hint": hint,
    onchange: () => setAll(all.checked),
  });
  const rulings = rulingButtons((action) => openRuling(action, chosen(), { policy, done: refresh }));
  const clear = button("Clear the selection", () => setAll(false), { class: "quiet", "data-key": "Escape" });
  const bar = h("div", { class: "bulk", hidden: true }, count, actions(rulings, clear));
  /** @param {Entry} entry */
  const boxFor = (entry) => {
    const box = h("input", { type: "checkbox", "aria-label": `Select entry ${entry.dlq_id}`, onchange: update });
    boxes.set(box, entry);
    return h("label", { class: "tick" }, box);
  };
  return { bar, column: /** @type {import("../parts/table.js").Column<Entry>} */ ([all, boxFor, "tight"]) };
}

/** @type {import("../parts/table.js").Column<Entry>[]} */
const COLUMNS = [
  ["Entry", (entry) => link(entry.dlq_id, "dispute", { id: entry.dlq_id }, OPENS), "tight"],
  ["Reason", (entry) => reasonLabel(entry.failure_reason), "tight"],
  ["Line or device", (entry) => [subject(entry), h("small", {}, entry.event_type)]],
  [
    "What is wrong",
    ({ detail, proposal, candidates }) => [
      detail,
      " ",
      proposal && badge("Waits for approval", "violet"),
      h(
        "small",
        {},
        distinct(candidates.map((side) => side.source_node)).map((node, at) => [at > 0 && ", ", id(node)]),
      ),
    ],
    "wide",
  ],
  ["Fiscal day", (entry) => day(entry.candidates[0].fiscal_day), "tight"],
];

/** @type {import("../parts/table.js").Column<Entry>} */
const STATUS = ["Status", (entry) => statusBadge(entry.status), "tight"];

/** @param {Params} params */
export async function queuePage(params) {
  const { status = "open" } = params;
  const query = { ...params, status: status === "any" ? "" : status };
  const isOpen = status === "open";
  // The summary takes fewer filters than the list, and a count of something else would mislead.
  const isCounted = status !== "any" && Object.keys(params).every((name) => SUMMARY_FILTERS.includes(name));
  const [{ policy }, summary] = await Promise.all([
    readPolicy(),
    isCounted && get("/v1/dlq/summary", only(query, SUMMARY_FILTERS)),
  ]);
  const ticks = isOpen && may("analyst") ? selection(policy) : null;
  /** @type {string[]} */
  const ids = [];
  Object.assign(lastQueue, { params, ids });
  /** @param {string} [cursor] */
  const load = async (cursor) => {
    const page = await get("/v1/dlq", { ...query, cursor });
    ids.push(...page.items.map((entry) => entry.dlq_id));
    return page;
  };
  const nothing = Object.keys(params).length
    ? empty("No entry matches", "Ids are matched exactly. ", link("Show all open entries", "queue"))
    : empty("The queue is empty", "Every record is counted, or has been ruled on.");
  const [list, causes] = await Promise.all([
    pagedTable(load, [...(ticks ? [ticks.column] : []), ...COLUMNS, ...(status === "any" ? [STATUS] : [])], nothing),
    isOpen && summary && summary.total > 0 && causeList(summary.causes.slice(0, 2), params),
  ]);
  const title = summary ? counted(summary.total, `${status} entry`, `${status} entries`) : "Entries";
  return [
    heading(
      "Queue",
      "Records that wait for a person, each with its evidence.",
      csvButton("dead-letters", "/v1/dlq", query),
    ),
    filterBar("queue", params, filters(policy)),
    causes && card({ title: "Largest causes" }, causes),
    card({ title, controls: muted("Oldest first") }, list),
    ticks?.bar,
  ];
}
