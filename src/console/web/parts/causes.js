// The summary's diagnoses, each with the step that it calls for.

import { get, readPolicy } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { number } from "../lib/format.js";
import { may } from "../lib/session.js";
import { zoneClock } from "../lib/zones.js";
import { actions, button, card, link, reasonLabel, toned } from "./basics.js";
import { FULL_SAMPLE, proposalStep } from "./proposal.js";
import { openZoneChange, openZoneRequest } from "./zone.js";

/** @import { Query } from "../lib/route.js" */

/** @type {Api<"FailureReason">[]} */
const MENDED_BY_POLICY = [
  "UNPARSEABLE_TIMESTAMP",
  "UNKNOWN_TIMEZONE",
  "MISSING_SOURCE_NODE",
  "UNKNOWN_ENTITY",
  "INVALID_RECORD",
];

/**
 * The queue's filters for the entries that a cause counted.
 * @param {Api<"Cause">} cause
 * @param {Query} within The filters of the summary that named it.
 */
function entriesOf({ node, partner, failure_reason, proposal }, within = {}) {
  if (partner && partner !== node) return { ...within, node, partner };
  return proposal && proposal.kind !== "codes" ? { ...within, node } : { ...within, node, failure_reason };
}

/**
 * What is booked twice has no dead letter, and shows in the ledger instead.
 * @param {Api<"Cause">} cause
 * @param {Query} within
 */
const evidenceLink = (cause, within) =>
  cause.proposal?.kind === "aliases"
    ? link(
        "Show bookings",
        "ledger",
        { winner_node: cause.node, fiscal_day_from: within.day_from, fiscal_day_to: within.day_to },
        { class: "button quiet" },
      )
    : link("Show entries", "queue", entriesOf(cause, within), { class: "button quiet" });

/** @param {Api<"Cause">} cause */
const label = (cause) =>
  cause.proposal?.kind === "aliases"
    ? h("span", { class: "dotted", ...toned("rose") }, "Booked twice")
    : reasonLabel(cause.failure_reason);

/**
 * @param {Api<"Cause">} cause
 * @param {boolean} isFirst
 */
export async function nextStep(cause, isFirst) {
  const { suspect_node: node, fitting_offset_s: offset } = cause;
  if (!may("analyst", "admin")) return null;
  const style = isFirst ? { class: "button primary", "data-key": "f" } : { class: "button" };
  if (cause.proposal) return proposalStep(cause.diagnosis, cause.proposal, style);
  if (!node || typeof offset !== "number") {
    const isMendable = may("analyst") && cause.node && MENDED_BY_POLICY.includes(cause.failure_reason);
    return isMendable && link("Preview a repair", "preview", { source_node: cause.node }, { class: "button" });
  }
  const [stored, examples] = await Promise.all([
    readPolicy(),
    get("/v1/dlq", { ...entriesOf(cause), status: "open", limit: 1 }),
  ]);
  const side = examples.items[0]?.candidates.find((it) => it.source_node === node);
  if (!side?.event_ts || !stored.policy.nodes[node]) return null;
  const evidence = { offset, at: Date.parse(side.event_ts), entity: side.receiving_entity };
  /** @param {import("../lib/dom.js").Attributes} look */
  const preview = (look) => may("analyst") && link("Preview the repair", "preview", { source_node: node }, look);
  const offsetNow = zoneClock(stored.policy.nodes[node].timezone)?.(evidence.at);
  if (offsetNow === offset) return preview(style);
  const change = may("admin")
    ? button("Put the zone right", () => openZoneChange(node, stored, evidence), style)
    : button("Ask an admin to fix the zone", () => openZoneRequest(node, cause.diagnosis, stored, evidence), style);
  // A browser does not know Windows' zone names, so such a zone may have been put right already.
  return offsetNow === undefined ? actions(change, preview({ class: "button" })) : change;
}

/**
 * @param {Api<"Cause">[]} causes
 * @param {Query} within The filters of the summary that named them.
 */
export async function causeList(causes, within) {
  const steps = await Promise.all(causes.map((cause, at) => nextStep(cause, at === 0)));
  const items = causes.map((cause, at) =>
    h(
      "li",
      {},
      h("b", {}, number(cause.count), cause.proposal?.kind === "aliases" && "+"),
      h("div", {}, h("p", {}, `${cause.diagnosis}.`), label(cause)),
      actions(steps[at], evidenceLink(cause, within)),
    ),
  );
  return h("ul", { class: "causes" }, items);
}

/**
 * Lines that are booked twice have no dead letter, and a page's small sample misses them once they are few.
 * @param {Query} days
 */
export async function doubleBookings(days) {
  if (!may("analyst", "auditor")) return null;
  const { causes } = await get("/v1/dlq/summary", { ...days, sample: FULL_SAMPLE });
  const doubles = causes.filter((cause) => cause.proposal?.kind === "aliases");
  const hint = "They are in no queue, and the ledger's totals count them twice.";
  return doubles.length > 0 && card({ title: "Lines that are booked twice", hint }, await causeList(doubles, days));
}
