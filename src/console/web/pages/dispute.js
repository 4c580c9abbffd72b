import { get, readPolicy } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { REASONS } from "../lib/reasons.js";
import { go, refresh } from "../lib/route.js";
import { may } from "../lib/session.js";
import { accountCards } from "../parts/account-cards.js";
import {
  actions,
  button,
  card,
  heading,
  id,
  link,
  muted,
  reasonLabel,
  statusBadge,
  subject,
  time,
} from "../parts/basics.js";
import { nextStep } from "../parts/causes.js";
import { isOwn, openApproval, openRejection } from "../parts/ruling-approval.js";
import { openReopening } from "../parts/ruling-undo.js";
import { decisionsFor, openRuling, rulingButtons, rulingInWords } from "../parts/ruling.js";
import { empty, notice } from "../parts/states.js";
import { disputePlot } from "../plots/dispute.js";
import { lastQueue } from "./queue.js";

/** @typedef {Api<"DeadLetter">} Entry */
/** @typedef {Api<"Candidate">} Side */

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

/** @param {Entry} entry */
function proposalControls(entry) {
  const reject = () => openRejection([entry], refresh);
  if (!may("analyst")) return muted("Waits for an analyst's approval");
  return isOwn(entry)
    ? actions(muted("Waits for another analyst"), button("Withdraw", reject))
    : actions(
        button("Approve", () => openApproval([entry], refresh), { class: "primary", "data-key": "p" }),
        button("Reject", reject),
      );
}

/**
 * @param {string} verb
 * @param {Api<"Ruling">} ruling
 */
const doneBy = (verb, { actor, approved_by }) => [
  `${verb} by `,
  id(actor),
  approved_by && `, approved by ${approved_by}`,
];

/**
 * @param {Entry} entry
 * @param {Required<Api<"Policy">>} policy
 */
function standing(entry, policy) {
  const { ruling, reopening, proposal } = entry;
  const mayReopen = may("analyst") && !reopening && !proposal;
  const reopen = mayReopen && button("Reopen", () => openReopening(entry, policy), { "data-key": "r" });
  const successor = entry.candidates.map((side) => side.now?.waits_in).find(Boolean);
  const goOn = successor && link(`Go to entry ${successor}`, "dispute", { id: successor }, { class: "button" });
  return [
    ruling && notice(reopening ? "slate" : "teal", doneBy("Resolved", ruling), rulingInWords(ruling, entry), reopen),
    reopening && notice("amber", doneBy("Reopened", reopening), rulingInWords(reopening, entry), goOn),
    proposal &&
      notice("violet", ["Proposed by ", id(proposal.actor)], rulingInWords(proposal, entry), proposalControls(entry)),
    entry.status === "cleared" &&
      notice(
        "green",
        "Cleared",
        "Later reports, a repair or another ruling closed this entry. Each report below shows where it stands now.",
      ),
  ];
}

/** @param {import("../lib/route.js").Params} params */
export async function disputePage(params) {
  const [entry, { policy }] = await Promise.all([get("/v1/dlq/{id}", { id: params.id }), readPolicy()]);
  const { dlq_id, sku_id, asn_id, plant_id, device_id, candidates } = entry;
  const at = lastQueue.ids.indexOf(dlq_id);
  const [previous, next] = at < 0 ? [] : [lastQueue.ids[at - 1], lastQueue.ids[at + 1]];
  /** @param {boolean} isSettled */
  const done = (isSettled) => (next && isSettled ? go("dispute", { id: next }) : refresh());
  const context = { policy, done };
  const isOpen = entry.status === "open";
  const mayRule = isOpen && may("analyst") && !entry.proposal && !candidates.some((side) => side.redacted);
  const decisions = mayRule ? decisionsFor(entry, policy) : [];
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
      [`Entry ${dlq_id} `, statusBadge(entry.reopening ? "reopened" : entry.status)],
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
    standing(entry, policy),
    isOpen && (await largerCause(entry)),
    card(
      {
        title: [!isOpen && muted("When it was open: "), entry.detail],
        hint: isOpen && REASONS[entry.failure_reason].advice,
      },
      disputePlot(entry, policy) ??
        empty("No time to show", "The record was stopped before its stamp became an instant."),
      h(
        "footer",
        {},
        actions(rulingButtons((action) => openRuling(action, [entry], context), decisions)),
        actions(related),
      ),
    ),
    accountCards(entry, decisions.includes("pick_winner") && pick),
  ];
}
