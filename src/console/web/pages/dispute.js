import { get, post, readPolicy } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { number, utcOffset } from "../lib/format.js";
import { REASONS } from "../lib/reasons.js";
import { go, refresh } from "../lib/route.js";
import { may, session } from "../lib/session.js";
import {
  actions,
  badge,
  button,
  card,
  day,
  facts,
  heading,
  id,
  link,
  muted,
  raw,
  reasonLabel,
  statusBadge,
  subject,
  time,
} from "../parts/basics.js";
import { nextStep } from "../parts/causes.js";
import { DECISIONS, openRuling, rulingButtons } from "../parts/ruling.js";
import { empty, notice, task, toast } from "../parts/states.js";
import { disputePlot } from "../plots/dispute.js";
import { lastQueue } from "./queue.js";

/** @typedef {Api<"DeadLetter">} Entry */
/** @typedef {Api<"Candidate">} Side */

/** @param {Side} side */
function sideBadge({ held, resolve_status }) {
  if (held) return badge("Held", "amber");
  return resolve_status && statusBadge(resolve_status === "RESOLVED" ? "booked" : resolve_status);
}

/**
 * A wrong zone is mended once for all its entries, so nobody should rule on them one by one unawares.
 * @param {Entry} entry
 */
async function largerCause({ candidates, failure_reason }) {
  const nodes = candidates.map((side) => side.source_node);
  const { causes } = await get("/v1/dlq/summary", { node: nodes[0], failure_reason });
  const cause = causes.find(
    (it) => it.suspect_node && it.count > 1 && nodes.includes(it.node) && nodes.includes(it.partner),
  );
  return cause && notice("blue", "This may be one of many", `${cause.diagnosis}.`, await nextStep(cause, true));
}

/**
 * @param {Side} side
 * @param {number} at
 * @param {Side[]} sides
 * @param {((side: Side) => void) | false} pick
 */
function sideCard(side, at, sides, pick) {
  if (side.redacted)
    return card({ title: "Hidden" }, empty("Outside your entities", "Your token does not reach this side."));
  /**
   * @param {"quantity" | "uom" | "event_ts" | "fiscal_day" | "receiving_entity" | "event_type"} name
   * @param {import("../lib/dom.js").Child} shown
   */
  const compared = (name, shown) =>
    side[name] && (sides.some((other) => !other.redacted && other[name] !== side[name]) ? h("mark", {}, shown) : shown);
  const key = at < 9 && { "data-key": at + 1, "data-hint": `Pick report ${at + 1} as the winner` };
  return card(
    {
      title: [muted(`${at + 1} `), id(side.source_node), " ", sideBadge(side)],
      controls: pick && button("This one is right", () => pick(side), { ...key }),
    },
    facts([
      ["Stamp as sent", side.raw_ts && id(side.raw_ts)],
      ["Read as", typeof side.utc_offset_s === "number" && utcOffset(side.utc_offset_s)],
      ["Instant, UTC", compared("event_ts", time(side.event_ts))],
      [
        "Either of, UTC",
        side.possible_instants.length > 0 && side.possible_instants.map((it) => h("div", {}, time(it))),
      ],
      ["Fiscal day", compared("fiscal_day", day(side.fiscal_day))],
      ["Quantity", compared("quantity", number(side.quantity ?? ""))],
      ["Unit", compared("uom", id(side.uom))],
      ["Event", compared("event_type", id(side.event_type))],
      ["Entity", compared("receiving_entity", id(side.receiving_entity))],
      ["Trust", side.trust?.toString()],
      ["Came in", `batch ${side.batch_id}, ${side.line ? `line ${side.line}` : `index ${side.index}`}`],
    ]),
    raw([side.raw_columns?.join(","), side.raw].filter(Boolean).join("\n")),
  );
}

/**
 * @param {Api<"Ruling">} ruling
 * @param {Entry} entry
 */
function rulingInWords({ action, report_id, fields, note, override_closed }, { candidates }) {
  const at = candidates.findIndex((side) => side.report_id === report_id);
  return [
    DECISIONS[action].name,
    at >= 0 && `: report ${at + 1}, of ${candidates[at].source_node}`,
    ...Object.entries(fields).map(([name, value]) => `; ${name} = ${value}`),
    override_closed && ", overriding closed periods",
    ". ",
    h("q", {}, note),
  ];
}

/** @param {Entry} entry */
function standing(entry) {
  const { ruling, proposal } = entry;
  if (ruling) {
    const by = [`Resolved by `, id(ruling.actor), ruling.approved_by && `, approved by ${ruling.approved_by}`];
    return notice("teal", by, rulingInWords(ruling, entry));
  }
  if (proposal) {
    const approve = async () => {
      await post("/v1/dlq/{id}/approval", { proposal_id: proposal.id }, { id: entry.dlq_id }).finally(refresh);
      toast("The ruling is approved.");
    };
    const control =
      may("analyst") && proposal.actor !== session.caller?.sub
        ? task("Approve", approve, { class: "primary" })
        : muted("Waits for another analyst");
    return notice("violet", ["Proposed by ", id(proposal.actor)], rulingInWords(proposal, entry), control);
  }
  return (
    entry.status === "cleared" &&
    notice("green", "Cleared", "New evidence or a repair settled this. Nothing is left to do.")
  );
}

/** @param {import("../lib/route.js").Params} params */
export async function disputePage(params) {
  const [entry, { policy }] = await Promise.all([get("/v1/dlq/{id}", { id: params.id }), readPolicy()]);
  const { dlq_id, sku_id, asn_id, plant_id, device_id, candidates } = entry;
  const at = lastQueue.ids.indexOf(dlq_id);
  const [previous, next] = at < 0 ? [] : [lastQueue.ids[at - 1], lastQueue.ids[at + 1]];
  const context = { policy, done: () => (next ? go("dispute", { id: next }) : refresh()) };
  const isOpen = entry.status === "open";
  const mayRule = isOpen && may("analyst") && !candidates.some((side) => side.redacted);
  const mayBook = candidates.some((side) => side.event_ts);
  /** @param {Side} chosen */
  const pick = (chosen) => openRuling("pick_winner", [entry], { ...context, chosen });
  /**
   * @param {string} label
   * @param {string | undefined} to
   * @param {string} key
   */
  const step = (label, to, key) => to && link(label, "dispute", { id: to }, { class: "button", "data-key": key });
  const related = [
    sku_id && asn_id && link("Line history", "line", { sku_id, asn_id }, { class: "button quiet", "data-key": "l" }),
    plant_id &&
      device_id &&
      link("Device", "device", { plant_id, device_id }, { class: "button quiet", "data-key": "l" }),
    may("auditor") && link("Explain", "explain", { dlq_id }, { class: "button quiet", "data-key": "e" }),
  ];
  return [
    heading(
      [`Entry ${dlq_id} `, statusBadge(entry.status)],
      [
        reasonLabel(entry.failure_reason),
        " · ",
        subject(entry),
        entry.event_type && ` · ${entry.event_type}`,
        " · opened ",
        time(entry.opened_at),
        " UTC",
      ],
      link("Back to the queue", "queue", lastQueue.params, { class: "button quiet", "data-key": "u" }),
      step("Previous", previous, "k"),
      step("Next", next, "j"),
    ),
    standing(entry),
    isOpen && (await largerCause(entry)),
    card(
      { title: entry.detail, hint: isOpen && REASONS[entry.failure_reason].advice },
      disputePlot(entry, policy) ??
        empty("No time to show", "The record was stopped before its stamp became an instant."),
      h(
        "footer",
        {},
        actions(mayRule && rulingButtons((action) => openRuling(action, [entry], context), mayBook)),
        actions(related),
      ),
    ),
    h(
      "div",
      { class: "columns narrow" },
      candidates.map((side, place) => sideCard(side, place, candidates, mayRule && candidates.length > 1 && pick)),
    ),
  ];
}
