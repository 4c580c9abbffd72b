// What a ruling would do, shown before it is made, and what it did, told afterwards.

import { fill, h } from "../lib/dom.js";
import { counted, number } from "../lib/format.js";
import { day, id, link, muted, reasonLabel, standingBadge, subject } from "./basics.js";
import { dayTable } from "./effects.js";
import { quantity } from "./movements.js";
import { failure, lastingToast, loading, notice, toast } from "./states.js";
import { table } from "./table.js";

/** @import { Child } from "../lib/dom.js" */
/** @typedef {Api<"RulingEffects">} Effects */

const MOST_LINKED = 5;
const MOST_UNFOLDED = 3;
const MOST_GROUPS = 8;

/**
 * @param {Effects} effects
 * @param {Api<"EntryOutcome">} outcome
 */
const entriesThat = ({ entries }, outcome) => entries.filter((entry) => entry.outcome === outcome);

/**
 * @param {Api<"Booking"> | null} one
 * @param {Api<"Booking"> | null} other
 */
const differInQuantity = (one, other) => one && other && (one.quantity !== other.quantity || one.uom !== other.uom);

/**
 * @param {Api<"Booking"> | null} booking
 * @param {Api<"Booking"> | null} other
 */
function bookingInShort(booking, other) {
  if (!booking) return muted("not booked");
  return [
    h(differInQuantity(booking, other) ? "mark" : "span", {}, quantity(booking)),
    h(
      "small",
      {},
      day(booking.fiscal_day),
      booking.occurred_on && ` for ${booking.occurred_on}`,
      " · ",
      id(booking.winner_node),
    ),
  ];
}

/** @param {Effects} effects */
function bookingTable({ bookings }) {
  const rows = bookings.map(({ before, after }) => ({
    before,
    after,
    either: /** @type {Api<"Booking">} */ (after ?? before),
  }));
  return table(
    rows,
    [
      ["Booking", ({ either }) => [subject(either), h("small", {}, id(either.event_type))]],
      ["Now", ({ before, after }) => bookingInShort(before, after)],
      ["Afterwards", ({ before, after }) => bookingInShort(after, before)],
    ],
    "scrolls",
  );
}

/**
 * @param {Api<"EntryEffect">[]} entries
 * @param {string} title
 */
const openNotice = (entries, title) =>
  entries.length > 0 &&
  notice("amber", title, [reasonLabel(entries[0].failure_reason), entries[0].detail && `: ${entries[0].detail}`]);

/** @param {Effects} effects */
function reportOutcomes({ reports }) {
  const groups = [
    ...Map.groupBy(reports, (it) =>
      JSON.stringify([it.source_node, it.event_type, it.resolve_status, it.rule === "cancels"]),
    ).values(),
  ];
  const told = groups.map(([first, ...others]) =>
    h(
      "span",
      {},
      id(first.source_node),
      muted(" ", first.event_type && id(first.event_type), others.length > 0 && ` × ${number(others.length + 1)}`, " "),
      standingBadge(first.resolve_status, first.rule === "cancels"),
    ),
  );
  return groups.length <= MOST_GROUPS && h("p", { class: "reports" }, told);
}

/** @param {Effects} effects */
function effectsView(effects) {
  const { quantity_by_day, bookings, bookings_changed, reports } = effects;
  const [staying, opening] = [entriesThat(effects, "still_open"), entriesThat(effects, "opened")];
  const closing = effects.entries.length - staying.length - opening.length;
  const discarded = reports.filter((report) => report.resolve_status === "DISCARDED").length;
  const requantified = bookings.filter(({ before, after }) => differInQuantity(before, after)).length;
  const summary = [
    bookings_changed ? counted(bookings_changed, "booking changes", "bookings change") : "No booking changes",
    bookings_changed > 0 && !quantity_by_day.length && "no day's total changes",
    discarded > 0 && `${counted(discarded, "report is", "reports are")} discarded`,
    closing > 0 && counted(closing, "entry closes", "entries close"),
  ];
  return [
    h("p", {}, h("strong", {}, `${summary.filter(Boolean).join(", ")}.`)),
    openNotice(staying, `${counted(staying.length, "entry stays", "entries stay")} open`),
    openNotice(opening, `${counted(opening.length, "entry opens", "entries open")}`),
    quantity_by_day.length > 0 && dayTable(quantity_by_day),
    requantified > 0 &&
      bookings.length > MOST_UNFOLDED &&
      notice(
        "amber",
        "Quantities change",
        `${counted(requantified, "booking gets", "bookings get")} another quantity or unit.`,
      ),
    bookings.length > MOST_UNFOLDED
      ? h("details", {}, h("summary", {}, "Each booking"), bookingTable(effects))
      : bookings.length > 0 && bookingTable(effects),
    bookings.length < bookings_changed && muted(`The first ${number(bookings.length)} bookings`),
    reports.length > 0 && reportOutcomes(effects),
  ];
}

/**
 * The place in a dialog that shows the effect on the ledger. `ask` gives what is still needed, or makes a dry run.
 * @param {() => string | Promise<{ effects: Effects }>} ask
 * @param {(error: unknown) => Child} remedy
 */
export function effectsPreview(ask, remedy) {
  const body = h("div", { class: "form" });
  const element = h(
    "section",
    { class: "preview", "aria-label": "Effect on the ledger" },
    h("h3", {}, "Effect on the ledger"),
    body,
  );
  let latest = { isLoading: false, works: false };
  const update = () => {
    const asked = ask();
    const own = (latest = { isLoading: typeof asked !== "string", works: false });
    if (typeof asked === "string") return fill(body, muted(asked));
    fill(body, loading());
    /**
     * @param {Child} content
     * @param {boolean} works
     */
    const show = (content, works) => {
      Object.assign(own, { isLoading: false, works });
      if (latest === own) fill(body, content);
    };
    asked.then(
      ({ effects }) => show(effectsView(effects), true),
      (error) => show(failure(error, remedy(error)), false),
    );
  };
  /** Nothing is ruled whose effect was not shown. If it is not, this brings the cause or the wait into view. */
  const isShown = () => {
    if (latest.works) return true;
    if (!latest.isLoading) update();
    if (latest.isLoading) fill(body, muted("Nothing is sent until its effect is shown here."), loading());
    element.scrollIntoView({ block: "nearest" });
    return false;
  };
  return { element, update, isShown };
}

/**
 * @param {Api<"EntryEffect">[]} entries
 * @param {string} text
 */
const linked = (entries, text) =>
  entries.length > 0 && [
    ` ${text}: `,
    ...entries
      .slice(0, MOST_LINKED)
      .flatMap(({ dlq_id }, at) => [at > 0 && ", ", link(`entry ${dlq_id}`, "dispute", { id: dlq_id })]),
    entries.length > MOST_LINKED && ` and ${number(entries.length - MOST_LINKED)} more`,
    ".",
  ];

/**
 * Says what the service did, which can differ from the preview if reports came in between.
 * @param {Pick<Api<"RulingCounts">, "proposed" | "effects">} counts
 * @returns {boolean} Whether nothing is left to follow up.
 */
export function tellOutcome({ proposed, effects }) {
  if (proposed) {
    toast(`${counted(proposed, "ruling")} proposed, for a second person to approve. No booking has changed yet.`);
    return true;
  }
  const [staying, opened] = [entriesThat(effects, "still_open"), entriesThat(effects, "opened")];
  const [resolved, cleared] = [entriesThat(effects, "resolved").length, entriesThat(effects, "cleared").length];
  const done = [
    resolved > 0 && `${counted(resolved, "entry", "entries")} resolved`,
    cleared > 0 && `${number(cleared)} cleared`,
    effects.bookings_changed ? `${counted(effects.bookings_changed, "booking")} changed` : "no booking changed",
  ];
  const message = `${resolved ? "" : "Done: "}${done.filter(Boolean).join(", ")}.`;
  if (!staying.length && !opened.length) toast(message);
  else lastingToast(message, linked(staying, "Still open"), linked(opened, "Opened"));
  return !staying.length;
}
