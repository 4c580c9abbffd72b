// A dead letter's candidates by account: all that one node says of one event type.

import { h } from "../lib/dom.js";
import { counted, exactSum, number } from "../lib/format.js";
import { id, muted } from "./basics.js";

/** @typedef {Api<"Candidate">} Side */

/**
 * In order of their first candidate, so the held ones come first.
 * @param {Side[]} candidates
 */
const accountsOf = (candidates) => [
  ...Map.groupBy(candidates, (side) => JSON.stringify([side.source_node, side.event_type, side.held])).values(),
];

/**
 * What a winner is picked among: the nodes' accounts, or single reports where one node contradicts itself.
 * @param {Api<"DeadLetter">} entry
 */
export function sidesToPick({ candidates }) {
  const accounts = accountsOf(candidates);
  return accounts.length > 1 ? accounts : candidates.map((side) => [side]);
}

/**
 * A closed entry keeps its candidates as they were, beside where they stand now.
 * @param {Side} side
 * @param {Api<"DeadLetter">} entry
 */
export const statusNow = (side, { status }) => (status === "open" ? side : side.now)?.resolve_status;

/**
 * Its instant is only the start of its fiscal day, which no page may show as a time.
 * @param {Side} side
 */
export const isDateAlone = (side) => Boolean(side.fiscal_day) && typeof side.utc_offset_s !== "number";

/**
 * Units stand apart, since none adds up with another.
 * @param {Side[]} sides
 */
export function totalOf(sides) {
  if (sides.every((side) => side.action === "cancel")) return "a cancellation";
  const byUnit = Map.groupBy(
    sides.filter((side) => side.quantity && side.action !== "cancel"),
    (side) => side.uom ?? "",
  );
  const totals = [...byUnit].map(
    ([unit, own]) => `${number(exactSum(own.map((side) => side.quantity ?? "0")))} ${unit}`,
  );
  return totals.map((total) => total.trim()).join(" + ");
}

/**
 * Each account's total on one line, marked where they differ.
 * @param {Side[]} candidates
 */
export function accountTotals(candidates) {
  const visible = candidates.filter((side) => !side.redacted);
  const accounts = accountsOf(visible).map((own) => ({ node: own[0].source_node, own, total: totalOf(own) }));
  const differ = accounts.some(({ total }) => total !== accounts[0].total);
  return accounts.map(({ node, own, total }) =>
    h(
      "div",
      {},
      muted(id(node), "\u2002"),
      total && h(differ ? "mark" : "bdi", {}, total),
      own.length > 1 && h("small", {}, `in ${counted(own.length, "report")}`),
    ),
  );
}
