// What stands in the way of closing a period, the close itself, and its history.

import { failedWith, get, post, readPolicy } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { DAY, counted, isoDay, number, sum } from "../lib/format.js";
import { go, href, refresh } from "../lib/route.js";
import { may } from "../lib/session.js";
import { badge, button, card, day, heading, id, link, muted, none, reasonLabel, stats, time } from "../parts/basics.js";
import { doubleBookings } from "../parts/causes.js";
import { closeDialogs, openDialog } from "../parts/dialog.js";
import { filterBar, form, noteField } from "../parts/forms.js";
import { chosenPeriod, dayAfter, entityFilter, monthEnd, monthStart, noEntity } from "../parts/period.js";
import { openReopening, waitingReopening } from "../parts/reopenings.js";
import { empty, later, notice, toast } from "../parts/states.js";
import { pagedTable, table } from "../parts/table.js";

/** @import { Params } from "../lib/route.js" */
/** @typedef {Api<"Closing">} Preview */

const SHOWN_UPLOADS = 100;
const LINKED_ENTRIES = 12;

/** @param {Preview} preview */
function openClosing({ entity, closed_through, open_disputes }) {
  /** @param {Params} values */
  const act = async ({ note }) => {
    await post("/v1/inventory/closings", { entity, closed_through, note, accept_open: open_disputes });
    closeDialogs();
    toast(id(entity), ` is closed through ${closed_through}.`);
    // The page would otherwise move on to the next month, and its reports with it.
    go("close", { entity, period_end: closed_through });
  };
  /** @param {unknown} error */
  const remedy = (error) => failedWith(error, 409) && button("Look again", refresh);
  const accept = h(
    "label",
    { class: "choice" },
    h("input", { type: "checkbox", required: true }),
    `Close with ${counted(open_disputes, "entry", "entries")} open`,
  );
  const effect = ` through ${closed_through}, no report adds, amends or withdraws a booking on those days. Only a reopening or an override does.`;
  openDialog(
    "Close the period",
    form(
      { submit: "Close the period", act, remedy },
      h("p", {}, "Once ", id(entity), " is closed", effect),
      open_disputes > 0 && accept,
      noteField("May close"),
    ),
  );
}

/**
 * What the token's other roles let it see of breaks, feeds and uploads.
 * @param {Preview} preview
 */
async function otherFigures({ entity, closed_through }) {
  if (!may("reader", "analyst", "auditor")) return [];
  const period = { entity, day_to: closed_through };
  const [summary, feeds, uploads] = await Promise.all([
    get("/v1/inventory/breaks/summary", period),
    get("/v1/feeds", {}),
    get("/v1/uploads", { complete: false, limit: SHOWN_UPLOADS }),
  ]);
  const breaks = sum(summary.items.map((it) => it.count));
  const silent = feeds.items.filter((feed) => feed.silent).map((it) => it.feed);
  const unfinished = uploads.items.filter((upload) => upload.stream === "inventory").length;
  /** @param {number} count */
  const tone = (count) => (count ? "amber" : "green");
  return [
    {
      label: "Breaks",
      value: number(breaks),
      note: "Up to its last day",
      to: href("breaks", period),
      tone: tone(breaks),
    },
    {
      label: "Silent feeds",
      value: number(silent.length),
      note: silent.length ? id(silent.join(", ")) : "None is overdue",
      to: href("uploads"),
      tone: tone(silent.length),
    },
    {
      label: "Unfinished uploads",
      value: number(unfinished) + (uploads.has_more ? "+" : ""),
      note: "Files of which only a part came",
      to: href("uploads", { complete: false }),
      tone: tone(unfinished),
    },
  ];
}

/** @param {Preview} preview */
function openEntries({ open_disputes, by_reason, dlq_ids }) {
  const linked = dlq_ids.slice(0, LINKED_ENTRIES);
  const listed = linked.length < open_disputes ? "Start with entry " : "Go to entry ";
  return card(
    { title: "Open entries", hint: "They may belong to the period. A close needs them ruled on, or accepted as open." },
    table(by_reason, [
      ["Reason", (it) => reasonLabel(it.failure_reason), "wide"],
      ["Entries", (it) => number(it.count), "number"],
    ]),
    may("analyst", "auditor") &&
      linked.length > 0 &&
      h(
        "p",
        {},
        muted(listed),
        linked.flatMap((dlq_id, at) => [at > 0 && ", ", link(dlq_id, "dispute", { id: dlq_id })]),
      ),
  );
}

/**
 * @param {string} entity
 * @param {string} closed_through
 */
async function inTheWay(entity, closed_through) {
  const preview = await get("/v1/inventory/closings/preview", { entity, closed_through });
  const { open_disputes, unplaced } = preview;
  const queue = { stream: "inventory", ...(unplaced === 0 && { entity, day_to: closed_through }) };
  const open = {
    label: "Open entries",
    value: number(open_disputes),
    note: unplaced ? `${number(unplaced)} with no readable date or entity` : "That may belong to the period",
    to: may("analyst", "auditor") ? href("queue", queue) : undefined,
    tone: open_disputes ? "rose" : "green",
  };
  // Of all entities, since one entity's few lines may be too little evidence.
  const [others, doubles] = await Promise.all([otherFigures(preview), doubleBookings({ day_to: closed_through })]);
  const close = may("admin") && button("Close the period", () => openClosing(preview), { class: "primary" });
  const unseen = others.length === 0 && " Breaks, feeds and uploads are shown to a token with the reader role.";
  return [
    notice(
      "blue",
      [id(entity), ` is not closed through ${closed_through}`],
      [open_disputes || doubles ? "This is what stands in the way." : "No open entry stands in the way.", unseen],
      close,
    ),
    stats([open, ...others]),
    doubles,
    open_disputes > 0 && openEntries(preview),
  ];
}

/** @type {import("../parts/table.js").Column<Api<"ClosingRecord">>[]} */
const HISTORY = [
  ["When, UTC", (it) => time(it.at), "tight"],
  ["Act", (it) => (it.kind === "closing" ? badge("Closed", "teal") : badge("Reopened", "amber")), "tight"],
  ["Closed through", (it) => day(it.closed_through)],
  ["Before", (it) => day(it.previously_closed_through)],
  ["By", (it) => [id(it.actor), it.approved_by && h("small", {}, "approved by ", id(it.approved_by))]],
  ["Left open", (it) => (typeof it.accept_open === "number" ? number(it.accept_open) : none()), "number"],
  ["Note", (it) => it.note, "wide"],
];

/**
 * The end of the first open month, so that one press never closes several. Null if that month has not ended.
 * @param {string} entity
 * @param {string | null | undefined} closed
 */
async function nextMonthEnd(entity, closed) {
  const firstBooked = async () => {
    if (!may("reader", "analyst", "auditor")) return null;
    const { items } = await get("/v1/inventory/totals", { receiving_entity: entity, group_by: "fiscal_day", limit: 1 });
    return items[0]?.fiscal_day;
  };
  const first = closed ? dayAfter(closed) : await firstBooked();
  return first && monthEnd(first) < isoDay(Date.now() - DAY) ? monthEnd(first) : null;
}

/** @param {Params} params */
export async function closePage(params) {
  const { policy } = await readPolicy();
  const { entity, period_end: lastMonthEnd } = chosenPeriod(policy, { entity: params.entity });
  const lead = "Freeze an entity's fiscal days, once nothing stands in the way.";
  if (!Object.hasOwn(policy.entities, entity)) return [heading("Close", lead), noEntity()];
  const closed = policy.entities[entity].closed_through;
  const period_end = params.period_end || (await nextMonthEnd(entity, closed)) || lastMonthEnd;
  const period = { entity, period_start: monthStart(period_end), period_end };
  const [waiting, history] = await Promise.all([
    get("/v1/inventory/closings", { entity, status: "proposed" }),
    pagedTable(
      (cursor) => get("/v1/inventory/closings", { entity, status: "done", cursor }),
      HISTORY,
      empty("Nothing was closed yet", "Every close and reopening is listed here, and is in the audit."),
    ),
  ]);
  const needsApproval = Boolean(policy.triage.require_approval);
  const reopen = closed && may("admin") && button("Reopen days", () => openReopening(entity, closed, needsApproval));
  const reports = may("analyst", "auditor") && [
    link("Cut-off report", "cut-off", period, { class: "button" }),
    link("Tie-out", "tie-out", period, { class: "button" }),
  ];
  return [
    heading("Close", lead, reports, reopen),
    filterBar("close", { entity, period_end }, [
      entityFilter(policy),
      { name: "period_end", label: "Close through", type: "date" },
    ]),
    waiting.items.map(waitingReopening),
    closed && closed >= period_end
      ? notice("green", [id(entity), ` is closed through ${closed}`], "A late report of those days waits for a person.")
      : later(() => inTheWay(entity, period_end)),
    card({ title: "History", hint: "Newest first" }, history),
  ];
}
