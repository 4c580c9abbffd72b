import { get } from "../lib/api.js";
import { counted, distinct, number, percent, sum } from "../lib/format.js";
import { REASONS } from "../lib/reasons.js";
import { href } from "../lib/route.js";
import { may } from "../lib/session.js";
import { card, columns, heading, link, stats } from "../parts/basics.js";
import { causeList, doubleBookings } from "../parts/causes.js";
import { PERIOD, filterBar } from "../parts/forms.js";
import { byKind, pairLabel, signalTable } from "../parts/signals.js";
import { badFilter, empty, later, notice } from "../parts/states.js";
import { dayPlot, rankedBars, seriesOf } from "../plots/bars.js";

const MOST_DAYS = 60;
const MOST_PAIRS = 8;
const MOST_CAUSES = 3;
const OUTCOMES = /** @type {const} */ ([
  ["booked", "Booked", "teal"],
  ["open", "Open in the queue", "amber"],
  ["cleared", "Cleared", "blue"],
  ["resolved", "Ruled on", "violet"],
]);

const firstSteps = () =>
  notice(
    "blue",
    "Nothing is booked yet",
    "Name your entities and nodes in the policy, then send their files.",
    may("analyst", "auditor", "admin") && link("Open the policy", "policy", {}, { class: "button" }),
  );

/** @param {Api<"DayOutcome">[]} days */
function outcomePlot(days) {
  if (!days.length) return empty("Nothing has arrived", "Send reports with dateline submit, or choose other days.");
  const series = OUTCOMES.map(([field, name, tone]) =>
    seriesOf({ name, tone }, days.slice(-MOST_DAYS), (row) => [row.day, row[field]]),
  );
  return dayPlot({ label: "Outcomes by fiscal day", unit: "movements and dead letters", height: 236 }, series);
}

/**
 * @param {Api<"Summary">} summary
 * @param {import("../lib/route.js").Query} days
 */
function pairPlot({ by_pair }, days) {
  if (!by_pair.length) return empty("No open dead letters", "No record waits for a person.");
  const pairs = [...Map.groupBy(by_pair, (row) => JSON.stringify([row.node, row.partner])).values()];
  /** @param {typeof by_pair} rows */
  const size = (rows) => sum(rows.map((row) => row.count));
  const largest = pairs.sort((one, other) => size(other) - size(one)).slice(0, MOST_PAIRS);
  const shown = distinct(largest.flat().map((row) => row.failure_reason));
  /** @type {(one: Api<"PairCount">, other: Api<"PairCount">) => number} */
  const byLegend = (one, other) => shown.indexOf(one.failure_reason) - shown.indexOf(other.failure_reason);
  const rows = largest.map((reasons) => ({
    name: pairLabel(reasons[0]),
    parts: reasons.toSorted(byLegend).map(({ count, ...filter }) => ({
      key: REASONS[filter.failure_reason],
      value: count,
      to: href("queue", { ...filter, ...days }),
    })),
  }));
  return rankedBars(
    rows,
    shown.map((reason) => REASONS[reason]),
  );
}

/** @param {import("../lib/route.js").Params} params */
export async function overviewPage(params) {
  return [
    heading("Overview", "What is booked, what waits for a person, and why.", filterBar("overview", params, PERIOD)),
    await figures(params).catch(badFilter),
  ];
}

/** @param {import("../lib/route.js").Params} params */
async function figures(params) {
  const days = { day_from: params.from, day_to: params.to };
  const [outcomes, summary] = await Promise.all([
    get("/v1/inventory/outcomes", { ...params, limit: 5000 }),
    may("analyst", "auditor") && get("/v1/dlq/summary", days),
  ]);
  /** @param {"booked" | "open" | "cleared" | "resolved"} name */
  const total = (name) => sum(outcomes.items.map((row) => row[name]));
  const open = summary ? summary.total : total("open");
  const all = total("booked") + total("open");
  // What is booked twice is a cause with no dead letter, so an empty queue may have causes too.
  const causes = summary ? summary.causes.filter((cause, at) => at < MOST_CAUSES || cause.proposal) : [];
  const firing = async () => {
    const { from, to, items } = await get("/v1/signals", { ...params, limit: 5000 });
    const firing = items.filter((signal) => signal.fires);
    return card(
      {
        title: `${counted(firing.length, "signal")} firing`,
        hint: `The highest of each kind, for the fiscal days ${from} to ${to}`,
        controls: link("All signals", "signals", params, { class: "button quiet" }),
      },
      firing.length
        ? signalTable(byKind(firing).map(([highest]) => highest))
        : empty("All is quiet", "No signal passes its limit in these days."),
    );
  };
  return [
    !all && !open && !Object.keys(params).length && firstSteps(),
    stats([
      {
        label: "Open dead letters",
        value: number(open),
        note: "wait for a person",
        to: summary ? href("queue", days) : undefined,
        tone: open > 0 && "amber",
      },
      {
        label: "Booked movements",
        value: number(total("booked")),
        note: `on ${counted(outcomes.items.length, "fiscal day")}`,
        to: href("ledger", { fiscal_day_from: params.from, fiscal_day_to: params.to }),
      },
      {
        label: "In dispute",
        value: all ? percent(total("open") / all) : "–",
        note: "of inventory events",
      },
      {
        label: "Settled",
        value: number(total("cleared") + total("resolved")),
        note: `${number(total("cleared"))} cleared, ${number(total("resolved"))} ruled on`,
      },
    ]),
    causes.length > 0 && card({ title: "Largest causes" }, await causeList(causes, days)),
    all > 0 && !causes.some((cause) => cause.proposal || cause.suspect_node) && later(() => doubleBookings(days), null),
    columns(
      card(
        {
          title: "Outcomes by fiscal day",
          hint: outcomes.items.length > MOST_DAYS && `The last ${MOST_DAYS} days that have any`,
        },
        outcomePlot(outcomes.items),
      ),
      summary && card({ title: "Open dead letters by partner pair" }, pairPlot(summary, days)),
    ),
    later(firing),
  ];
}
