import { h } from "../lib/dom.js";
import { number } from "../lib/format.js";
import { badge, id, link, muted } from "./basics.js";
import { OPENS, table } from "./table.js";

/** @typedef {Api<"Signal">} Signal */

/**
 * Those that name something to fix come first.
 * @type {Record<Signal["signal"], { name: string, unit: string }>}
 */
export const SIGNALS = {
  missing_feed: { name: "Missing feed", unit: " s" },
  systemic_drift: { name: "Systemic drift", unit: "%" },
  dst_divergence: { name: "Daylight-saving divergence", unit: "%" },
  phantom_adjustments: { name: "Phantom adjustments", unit: "" },
  late_arrivals: { name: "Late arrivals", unit: "" },
  day_skew: { name: "Day skew", unit: "" },
  boundary_duplicate_rate: { name: "Boundary duplicates", unit: "%" },
};

/**
 * The rows of each signal that has any, the highest value first.
 * @param {Signal[]} signals
 */
export const byKind = (signals) =>
  Object.keys(SIGNALS)
    .map((name) => signals.filter((it) => it.signal === name).sort((one, other) => other.value - one.value))
    .filter((rows) => rows.length > 0);

/** @param {{ node?: string | null, partner?: string | null }} pair */
export const pairLabel = ({ node, partner }) => h("span", {}, id(node), partner && [muted(" and "), id(partner)]);

/**
 * The API names evidence by a path. The page that shows that list takes the same parameters.
 * @param {Signal} signal
 */
function evidenceLink({ evidence, count, feed }) {
  if (feed) return link("Its uploads", "uploads", { feed }, OPENS);
  const query = Object.fromEntries(new URL(evidence, location.origin).searchParams);
  return count > 0 && link(`Show the ${number(count)}`, "evidence", query, OPENS);
}

/** @param {Signal} signal */
function state({ fires, expected }) {
  if (fires) return badge("Firing", "rose");
  return expected ? badge("Expected", "blue") : badge("Quiet", "slate");
}

/**
 * @param {Signal} signal
 * @param {number} value
 */
const measured = (signal, value) => number(Number(value.toFixed(2))) + SIGNALS[signal.signal].unit;

/** @param {Signal[]} signals */
export const signalTable = (signals) =>
  table(signals, [
    ["State", state, "tight"],
    ["Signal", (it) => [SIGNALS[it.signal].name, it.node && h("small", {}, pairLabel(it))]],
    [
      "Value",
      (it) => [h("b", {}, measured(it, it.value)), h("small", {}, `limit ${measured(it, it.threshold)}`)],
      "number",
    ],
    ["Finding", (it) => [it.detail, it.node_to_fix && h("small", {}, "Node to fix: ", id(it.node_to_fix))], "wide"],
    ["", evidenceLink, "tight"],
  ]);
