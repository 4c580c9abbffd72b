import { get, readPolicy } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { number } from "../lib/format.js";
import { href, only, refresh } from "../lib/route.js";
import { may } from "../lib/session.js";
import { accountTotals } from "../parts/accounts.js";
import { badge, card, day, heading, link, muted, reasonLabel, statusBadge, subject } from "../parts/basics.js";
import { causeList } from "../parts/causes.js";
import { csvButton } from "../parts/download.js";
import { LINE, REASON, STREAM, dayFilters, filterBar } from "../parts/forms.js";
import { ALL_DECISIONS, decisionsFor, hasClosedPeriods, openRuling, rulingButtons } from "../parts/ruling.js";
import { selection } from "../parts/selection.js";
import { badFilter, empty, toast } from "../parts/states.js";
import { OPENS, pagedTable } from "../parts/table.js";

/** @import { Params } from "../lib/route.js" */
/** @typedef {Api<"DeadLetter">} Entry */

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
  { name: "partner", label: "Partner", suggestions: Object.keys(policy.nodes) },
  { name: "entity", label: "Entity", options: [["", "Any"], ...Object.keys(policy.entities).map((name) => [name])] },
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

/** @type {import("../parts/table.js").Column<Entry>[]} */
const COLUMNS = [
  ["Entry", (entry) => link(entry.dlq_id, "dispute", { id: entry.dlq_id }, OPENS), "tight"],
  ["Reason", (entry) => reasonLabel(entry.failure_reason), "tight"],
  ["Line or device", (entry) => [subject(entry), h("small", {}, entry.event_type)]],
  ["Quantities", (entry) => accountTotals(entry.candidates), "number"],
  ["What is wrong", ({ detail, proposal }) => [detail, " ", proposal && badge("Waits for approval", "violet")], "wide"],
  ["Fiscal day", (entry) => day(entry.candidates[0].fiscal_day), "tight"],
];

/** @type {import("../parts/table.js").Column<Entry>} */
const STATUS = ["Status", (entry) => statusBadge(entry.status), "tight"];

/** @param {Params} params */
const asQuery = ({ status, ...others }) => ({ ...others, status: status === "any" ? "" : status || "open" });

/**
 * @param {Params} params
 * @param {Required<Api<"Policy">>} policy
 */
function rulingSelection(params, policy) {
  const done = () => {
    ticks.clear();
    refresh();
  };
  /**
   * @param {Api<"Decision">} action
   * @param {Entry[]} entries
   */
  const open = (action, entries) => {
    const unfit = entries.find((entry) => !decisionsFor(entry, policy).includes(action));
    if (unfit) toast(`That ruling does not fit entry ${unfit.dlq_id}. Open the entry to see those that do.`);
    else openRuling(action, entries, { policy, done });
  };
  /** @type {ReturnType<typeof selection>} */
  const ticks = selection(href("queue", params), (chosen) =>
    rulingButtons(
      (action) => open(action, chosen()),
      ALL_DECISIONS.filter((action) => action !== "book_in_open_period" || hasClosedPeriods(policy)),
    ),
  );
  return ticks;
}

/**
 * @param {Params} params
 * @param {Required<Api<"Policy">>} policy
 */
async function entries(params, policy) {
  const query = asQuery(params);
  const isOpen = query.status === "open";
  // The summary takes fewer filters than the list, and the causes of something else would mislead.
  const hasCauses = isOpen && Object.keys(params).every((name) => SUMMARY_FILTERS.includes(name));
  const [{ count, is_exact }, summary] = await Promise.all([
    get("/v1/dlq/count", query),
    hasCauses && get("/v1/dlq/summary", only(query, SUMMARY_FILTERS)),
  ]);
  const ticks = isOpen && may("analyst") ? rulingSelection(params, policy) : null;
  /** @type {string[]} */
  const ids = [];
  Object.assign(lastQueue, { params, ids });
  /** @param {string} [cursor] */
  const load = async (cursor) => {
    const page = await get("/v1/dlq", { ...query, cursor, limit: cursor ? undefined : ticks?.limit });
    ids.push(...page.items.map((entry) => entry.dlq_id));
    return page;
  };
  const nothing = Object.keys(params).length
    ? empty("No entry matches", link("Show all open entries", "queue"))
    : empty("The queue is empty", "No record waits for a person.");
  const [list, causes] = await Promise.all([
    pagedTable(load, [...(ticks ? [ticks.column] : []), ...COLUMNS, ...(query.status ? [] : [STATUS])], nothing),
    summary && summary.total > 0 && causeList(summary.causes.slice(0, 2), params),
  ]);
  const title = [!is_exact && "Over", number(count), query.status, count === 1 ? "entry" : "entries"];
  return [
    causes && card({ title: "Largest causes" }, causes),
    card(
      {
        title: title.filter(Boolean).join(" "),
        controls: muted(ticks ? "Oldest first. Shift-click ticks a range" : "Oldest first"),
      },
      list,
    ),
    ticks?.bar,
  ];
}

/** @param {Params} params */
export async function queuePage(params) {
  const { policy } = await readPolicy();
  return [
    heading(
      "Queue",
      "Records that wait for a person, each with its evidence.",
      csvButton("dead-letters", "/v1/dlq", params, asQuery),
    ),
    filterBar("queue", params, filters(policy)),
    await entries(params, policy).catch(badFilter),
  ];
}
