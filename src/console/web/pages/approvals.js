import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { refresh } from "../lib/route.js";
import { may } from "../lib/session.js";
import { accountTotals } from "../parts/accounts.js";
import { button, card, heading, id, link, muted, reasonLabel, subject } from "../parts/basics.js";
import { openApproval, openRejection } from "../parts/ruling-approval.js";
import { waitingOverrides } from "../parts/reopenings.js";
import { rulingInWords } from "../parts/ruling.js";
import { selection } from "../parts/selection.js";
import { empty } from "../parts/states.js";
import { OPENS, pagedTable } from "../parts/table.js";

/** @type {import("../parts/table.js").Column<Api<"DeadLetter">>[]} */
const COLUMNS = [
  ["Entry", (entry) => link(entry.dlq_id, "dispute", { id: entry.dlq_id }, OPENS), "tight"],
  ["Line or device", (entry) => [subject(entry), h("small", {}, reasonLabel(entry.failure_reason))]],
  ["Quantities", (entry) => accountTotals(entry.candidates), "number"],
  ["Proposal", (entry) => entry.proposal && rulingInWords(entry.proposal, entry), "wide"],
  ["By", (entry) => id(entry.proposal?.actor)],
];

export async function approvalsPage() {
  const done = () => {
    ticks?.clear();
    refresh();
  };
  /** @type {ReturnType<typeof selection> | null} */
  const ticks = may("analyst")
    ? selection("approvals", (chosen) => [
        button("Approve", () => openApproval(chosen(), done), { "data-key": "p" }),
        button("Reject or withdraw", () => openRejection(chosen(), done), { "data-key": "r" }),
      ])
    : null;
  const list = await pagedTable(
    (cursor) => get("/v1/dlq/proposals", { cursor, limit: ticks?.limit }),
    [...(ticks ? [ticks.column] : []), ...COLUMNS],
    empty("Nothing waits for approval", "Rulings wait here when the policy requires a second person."),
  );
  return [
    heading("Approvals", "Rulings that wait for a second person. One lapses if its entry changes."),
    await waitingOverrides(),
    card({ title: "Proposals", controls: muted("Oldest entry first") }, list),
    ticks?.bar,
  ];
}
