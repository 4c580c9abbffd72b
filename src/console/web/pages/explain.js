import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { counted, number } from "../lib/format.js";
import { card, heading, id, link, muted, reasonLabel, statusBadge, subject, time } from "../parts/basics.js";
import { LINE, filterBar } from "../parts/forms.js";
import { bookedCard, quantity } from "../parts/movements.js";
import { empty, later, notice } from "../parts/states.js";
import { story } from "../parts/story.js";
import { OPENS, table } from "../parts/table.js";

/** @import { Params } from "../lib/route.js" */

const FILTERS = [
  ...LINE,
  { name: "movement_id", label: "Or a movement" },
  { name: "dlq_id", label: "Or a dead letter" },
];

/** @param {Api<"BookingReason">} reason */
const confirmedBy = ({ confirmed_by }) =>
  confirmed_by.length
    ? confirmed_by.map((it, at) => h("span", {}, at > 0 && ", ", id(it.source_node), " ", quantity(it)))
    : muted("no other account");

/** @param {Api<"BookingReason">[]} reasons */
const reasonCard = (reasons) =>
  card(
    { title: "Why it is booked so" },
    table(
      reasons,
      [
        ["Movement", (it) => it.movement_id, "tight"],
        [
          "Deciding fact",
          (it) => it.deciding_fact ?? link("Explain this one", "explain", { movement_id: it.movement_id }),
        ],
        ["Confirmed by", confirmedBy],
      ],
      "scrolls",
    ),
  );

/** @param {Params} params */
async function explanation(params) {
  const { steps, truncated, movements, reasons, dead_letters, ...line } = await get("/v1/audit/explain", params);
  const told = steps.map((step) => ({
    status: step.resolve_status,
    title: step.story,
    notes: [
      [
        `Entry ${number(step.seq)} · `,
        time(step.resolved_at),
        " UTC · ",
        id(step.actor),
        step.rule && ` · rule ${step.rule}`,
        " · ",
        link(`policy version ${step.policy_version}`, "versions", { version: step.policy_version }),
        ` · tzdb ${step.tzdb_version}`,
      ],
    ],
    record: step,
  }));
  return [
    truncated && notice("amber", "The story is cut short", link("Search the audit for all of it", "audit", line)),
    line.sku_id && bookedCard(movements),
    reasons.length > 0 && reasonCard(reasons),
    card({ title: line.sku_id ? subject(line) : "The story", hint: counted(steps.length, "step") }, story(told)),
    dead_letters.length > 0 &&
      card(
        { title: "Dead letters" },
        table(dead_letters, [
          ["Entry", (it) => link(it.dlq_id, "dispute", { id: it.dlq_id }, OPENS), "tight"],
          ["Status", (it) => statusBadge(it.status), "tight"],
          ["Reason", (it) => reasonLabel(it.failure_reason), "tight"],
          ["What was wrong", (it) => it.detail],
        ]),
      ),
  ];
}

/** @param {Params} params */
export async function explainPage(params) {
  return [
    heading("Explain", "The full story in order, with the rule that applied, the policy version and each actor."),
    filterBar("explain", params, FILTERS, { submit: "Explain" }),
    Object.keys(params).length
      ? later(() => explanation(params))
      : empty("Name a subject", "Give both ids of a line, or a movement, or a dead letter."),
  ];
}
