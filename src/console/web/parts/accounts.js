// A dead letter's candidates by account: all that one node says of one event type.

import { h } from "../lib/dom.js";
import { counted, exactSum, number } from "../lib/format.js";
import { id, muted } from "./basics.js";

/** @typedef {Api<"Candidate">} Side */
/** @typedef {{ node: string | null, eventType: string | null, sides: Side[] }} Account */

/**
 * @param {Side[]} candidates
 * @returns {Account[]} In order of their first candidate, so the held ones come first.
 */
export function accountsOf(candidates) {
  const groups = Map.groupBy(candidates, (side) => JSON.stringify([side.source_node, side.event_type]));
  return [...groups.values()].map((sides) => ({
    node: sides[0].source_node ?? null,
    eventType: sides[0].event_type ?? null,
    sides,
  }));
}

/**
 * Units stand apart, since none adds up with another.
 * @param {Side[]} sides
 */
export function totalOf(sides) {
  const byUnit = Map.groupBy(
    sides.filter((side) => side.quantity),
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
  const accounts = accountsOf(visible).flatMap(({ node, sides }) =>
    [...Map.groupBy(sides, (side) => side.held).values()].map((own) => ({ node, own, total: totalOf(own) })),
  );
  const differ = accounts.some(({ total }) => total !== accounts[0].total);
  return accounts.map(({ node, own, total }) =>
    h(
      "div",
      {},
      muted(id(node), " "),
      total && h(differ ? "mark" : "bdi", {}, total),
      own.length > 1 && muted(` in ${counted(own.length, "report")}`),
    ),
  );
}
