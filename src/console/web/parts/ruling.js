// The dialog in which a person rules on one dead letter or on a selection.

import { ApiError, post } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { counted, distinct, number } from "../lib/format.js";
import { refresh } from "../lib/route.js";
import { button, id, muted } from "./basics.js";
import { closeDialogs, openDialog } from "./dialog.js";
import { checkbox, field, form, input, noteField } from "./forms.js";
import { toast } from "./states.js";

/** @import { Params } from "../lib/route.js" */
/** @typedef {Api<"Decision">} Decision */

/** @type {Record<Decision, { name: string, key: string, effect: string }>} */
export const DECISIONS = {
  pick_winner: {
    name: "Pick a winner",
    key: "w",
    effect: "The winner is booked, and the other reports count as the same movement.",
  },
  book_separately: {
    name: "Book separately",
    key: "s",
    effect: "What is held is booked as a movement of its own, beside what is booked now.",
  },
  correct: {
    name: "Correct fields",
    key: "c",
    effect: "The record is decided again with the fields that you fill in. The raw record stays as it was sent.",
  },
  discard: { name: "Discard", key: "d", effect: "What is held will never be counted. It stays in the audit." },
};

const FIELDS = {
  inventory: [
    "event_ts",
    "timezone",
    "quantity",
    "uom",
    "sku_id",
    "asn_id",
    "event_type",
    "source_node",
    "receiving_entity",
  ],
  telemetry: ["local_ts", "plant_local_tz", "plant_id", "device_id", "sequence_id", "arrival_ts"],
};

/** A note that a conflict sent back, kept for the next try at the same entries. */
let unsent = { about: "", note: "" };

/**
 * @param {string} name
 * @param {[value: string, label: import("../lib/dom.js").Child][]} options
 * @param {string | null | undefined} chosen
 */
const radios = (name, options, chosen) =>
  h(
    "fieldset",
    { class: "options" },
    h("legend", {}, name === "report_id" ? "Report" : "Winning node"),
    options.map(([value, label]) =>
      h(
        "label",
        { class: "choice" },
        h("input", { type: "radio", name, value, required: true, checked: value === chosen }),
        label,
      ),
    ),
  );

/**
 * @param {Decision} action
 * @param {Api<"DeadLetter">[]} entries
 * @param {Api<"Candidate">} [chosen]
 */
function choices(action, entries, chosen) {
  const { candidates } = entries[0];
  if (entries.length > 1) {
    if (action !== "pick_winner") return null;
    /** @param {string} node */
    const isOnceInEach = (node) =>
      entries.every((entry) => entry.candidates.filter((side) => side.source_node === node).length === 1);
    const nodes = distinct(candidates.map((side) => side.source_node)).filter(isOnceInEach);
    return nodes.length
      ? radios(
          "winner_node",
          nodes.map((node) => [node, id(node)]),
          null,
        )
      : h("p", {}, "No node has one report in each of these entries. Filter by node, or rule on them one by one.");
  }
  if (action !== "pick_winner" && action !== "correct") return null;
  /** @param {Api<"Candidate">} side */
  const label = (side) => [
    id(side.source_node),
    muted(side.quantity && `${number(side.quantity)} at `, id(side.raw_ts), side.held && ", held"),
  ];
  const preset = chosen ?? (action === "correct" ? candidates[0] : null);
  return radios(
    "report_id",
    candidates.map((side) => [side.report_id ?? "", label(side)]),
    preset?.report_id,
  );
}

/**
 * @param {Decision} action
 * @param {Api<"DeadLetter">[]} entries As they were read, so that one that has changed since is refused.
 * @param {{ policy: Required<Api<"Policy">>, done: () => void, chosen?: Api<"Candidate"> }} context
 */
export function openRuling(action, entries, { policy, done, chosen }) {
  const about = entries.map((entry) => entry.dlq_id).join();
  const names = action === "correct" ? FIELDS[entries[0].stream] : [];
  /** @param {Params} values */
  const act = async ({ note, report_id, winner_node, override_closed, ...typed }) => {
    unsent = { about, note };
    const { applied, proposed, already_settled } = await post("/v1/dlq/resolutions", {
      action,
      entries: entries.map(({ dlq_id, revision }) => ({ dlq_id, revision, report_id })),
      winner_node,
      fields: Object.fromEntries(Object.entries(typed).filter(([, value]) => value)),
      note,
      override_closed: Boolean(override_closed),
    });
    unsent = { about: "", note: "" };
    closeDialogs();
    toast(
      proposed
        ? `${counted(proposed, "ruling")} proposed, for a second person to approve.`
        : `${counted(applied + already_settled, "entry", "entries")} resolved.`,
    );
    done();
  };
  /** @param {unknown} error */
  const remedy = (error) =>
    error instanceof ApiError && error.status === 409 && button("Show what is there now", refresh);
  const { name, effect } = DECISIONS[action];
  const content = form(
    { submit: policy.triage.require_approval ? "Propose" : name, act, remedy },
    h("p", {}, effect, entries.length > 1 && " The whole selection takes effect, or none of it."),
    choices(action, entries, chosen),
    names.length > 0 &&
      h(
        "div",
        { class: "field-grid" },
        names.map((it) => field(it, input({ name: it, placeholder: "unchanged" }))),
      ),
    noteField("What did you check?", { text: unsent.about === about ? unsent.note : "", autofocus: Boolean(chosen) }),
    hasClosedPeriods(policy) &&
      checkbox("override_closed", "Allow changes in closed periods. The audit records the override."),
  );
  openDialog(entries.length > 1 ? `${name}: ${counted(entries.length, "entry", "entries")}` : name, content);
}

/** @param {Required<Api<"Policy">>} policy */
export const hasClosedPeriods = (policy) => Object.values(policy.entities).some((entity) => entity.closed_through);

/**
 * @param {(action: Decision) => void} open
 * @param {boolean} mayBook False for a record that has to be corrected before it can count.
 */
export function rulingButtons(open, mayBook = true) {
  /** @type {Decision[]} */
  const offered = mayBook ? ["pick_winner", "book_separately", "correct", "discard"] : ["correct", "discard"];
  return offered.map((action) =>
    button(DECISIONS[action].name, () => open(action), { "data-key": DECISIONS[action].key }),
  );
}
