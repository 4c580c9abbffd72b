// The dialog in which a person rules on one dead letter or on a selection.

import { failedWith, post } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { counted, distinct, instant } from "../lib/format.js";
import { refresh } from "../lib/route.js";
import { sidesToPick, totalOf } from "./accounts.js";
import { button, id, muted } from "./basics.js";
import { closeDialogs, openDialog } from "./dialog.js";
import { checkbox, field, form, input, noteField, valuesOf } from "./forms.js";
import { effectsPreview, tellOutcome } from "./ruling-effects.js";

/** @import { Child } from "../lib/dom.js" */
/** @import { Params } from "../lib/route.js" */
/** @typedef {Api<"Decision">} Decision */
/** @typedef {Api<"DeadLetter">} Entry */
/** @typedef {Api<"Candidate">} Side */

/** @type {Record<Decision, { name: string, key: string, effect: string }>} */
export const DECISIONS = {
  pick_winner: {
    name: "Pick a winner",
    key: "w",
    effect: "The side that you pick is booked in place of the other.",
  },
  book_separately: {
    name: "Book separately",
    key: "s",
    effect: "What is held is booked as a movement of its own, beside what is booked now.",
  },
  book_in_open_period: {
    name: "Book in the open period",
    key: "o",
    effect: "Only the difference to what is booked goes onto the first open day. The closed days stay as they are.",
  },
  correct: {
    name: "Correct fields",
    key: "c",
    effect: "The record is decided again with the fields that you fill in. The raw record stays as it was sent.",
  },
  discard: { name: "Discard", key: "d", effect: "What is held will never be counted. It stays in the audit." },
};

export const ALL_DECISIONS = /** @type {Decision[]} */ (Object.keys(DECISIONS));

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
    "amount",
    "currency",
    "event_id",
    "lot",
    "serial",
    "location",
  ],
  telemetry: ["local_ts", "plant_local_tz", "plant_id", "device_id", "sequence_id", "arrival_ts"],
};

const TYPING_MS = 350;

/** A note that was typed and not sent. It is offered again for a selection that has any of the same entries. */
let unsent = { ids: /** @type {string[]} */ ([]), note: "" };

addEventListener("signedout", () => (unsent = { ids: [], note: "" }));

/**
 * @param {string} name
 * @param {string} legend
 * @param {[value: string, label: Child][]} options
 * @param {string | null} [chosen]
 */
const radios = (name, legend, options, chosen) =>
  h(
    "fieldset",
    { class: "options" },
    h("legend", {}, legend),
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
 * @param {Side[]} sides Of one account.
 * @returns {[string, Child]}
 */
function sideOption(sides) {
  const [{ report_id, source_node, event_type, action, raw_ts, held }] = sides;
  const when = sides.length > 1 ? [` in ${sides.length} reports`] : [" at ", id(raw_ts)];
  const kind = action === "correct" ? `corrected ${event_type}` : event_type;
  const what = [kind, totalOf(sides)].filter(Boolean).join(action === "cancel" ? ", " : " of ");
  return [report_id ?? "", h("span", {}, id(source_node), " ", muted(h("bdi", {}, what), when, held && ", held"))];
}

/**
 * @param {Decision} action
 * @param {Entry[]} entries
 * @param {Side} [chosen]
 */
function choices(action, entries, chosen) {
  const { candidates } = entries[0];
  if (entries.length > 1) {
    if (action !== "pick_winner") return null;
    /** @param {string} node */
    const isOnceInEach = (node) =>
      entries.every((entry) => sidesToPick(entry).filter(([side]) => side.source_node === node).length === 1);
    const nodes = distinct(candidates.map((side) => side.source_node)).filter(isOnceInEach);
    return nodes.length
      ? radios(
          "winner_node",
          "Winning node",
          nodes.map((node) => [node, id(node)]),
        )
      : h("p", {}, "No node has one side in each of these entries. Filter by node, or rule on them one by one.");
  }
  if (action === "pick_winner")
    return radios("report_id", "Winner", sidesToPick(entries[0]).map(sideOption), chosen?.report_id);
  if (action === "book_in_open_period") return entries.length === 1 && sameOrFurther(entries[0]);
  return (
    action === "correct" &&
    radios(
      "report_id",
      "Report",
      candidates.map((side) => sideOption([side])),
      (chosen ?? candidates[0]).report_id,
    )
  );
}

/**
 * Where the held report may be a booked movement told again or a further one, a person has to say which.
 * @param {Entry} entry
 */
function sameOrFurther({ candidates, rule }) {
  const [held, booked] = [true, false].map((isHeld) => candidates.find((side) => side.held === isHeld));
  const isOpenQuestion = rule === "restamped" || (rule !== "late" && held?.source_node !== booked?.source_node);
  if (!held || booked?.resolve_status !== "RESOLVED" || !isOpenQuestion) return null;
  /** @type {[string, string][]} */
  const options = [
    [held.report_id ?? "", "The movement that is booked, told otherwise: book the difference"],
    [booked.report_id ?? "", "A further movement: book all of it"],
  ];
  return radios("report_id", "What is held is", options, held.report_id);
}

/**
 * The fields of a correction. A stamp of a repeated hour is settled by a choice, since a typed one is read as local.
 * @param {Entry} entry
 */
function correction({ stream, candidates }) {
  const [stamp, ...others] = FIELDS[stream];
  const [stampInput] = input({ name: stamp, placeholder: "unchanged" });
  const passes = h("div", { class: "later" });
  /** @param {string | undefined} reportId */
  const offerPasses = (reportId) => {
    const instants = candidates.find((side) => side.report_id === reportId)?.possible_instants ?? [];
    const options = instants.map((value, at) =>
      h(
        "label",
        { class: "choice" },
        h("input", { type: "radio", name: "pass", onchange: () => (stampInput.value = value) }),
        `${at ? "The second" : "The first"} time that the clock showed it: ${instant(value)} UTC`,
      ),
    );
    fill(passes, options.length > 0 && h("fieldset", { class: "options" }, h("legend", {}, "Which instant?"), options));
  };
  const fields = [
    field(stamp, stampInput),
    ...others.map((name) => field(name, input({ name, placeholder: "unchanged" }))),
  ];
  const hint = muted("A stamp is read on its source's clock, unless it ends in UTC, Z or an offset.");
  return { offerPasses, parts: [passes, h("div", { class: "field-grid" }, fields), hint] };
}

/** @param {unknown} error */
export const showWhatIsThere = (error) =>
  failedWith(error, 409) && !/override_closed/.test(String(error)) && button("Show what is there now", refresh);

/**
 * @param {Decision} action
 * @param {Entry[]} entries As they were read, so that one that has changed since is refused.
 * @param {{ policy: Required<Api<"Policy">>, done: (isSettled: boolean) => void, chosen?: Side }} context
 */
export function openRuling(action, entries, { policy, done, chosen }) {
  const [ids, propose] = [entries.map((entry) => entry.dlq_id), Boolean(policy.triage.require_approval)];
  const corrected = action === "correct" ? correction(entries[0]) : null;
  const request = () => {
    const { report_id, winner_node, override_closed, ...typed } = valuesOf(content);
    const names = corrected ? FIELDS[entries[0].stream] : [];
    return {
      action,
      entries: entries.map(({ dlq_id, revision }) => ({ dlq_id, revision, report_id })),
      winner_node,
      fields: Object.fromEntries(names.filter((name) => typed[name]).map((name) => [name, typed[name]])),
      override_closed: Boolean(override_closed),
      propose,
    };
  };
  let previewed = "";
  const preview = effectsPreview(() => {
    const asked = request();
    previewed = JSON.stringify(asked);
    if (action === "pick_winner" && !asked.winner_node && !asked.entries[0].report_id)
      return "Pick the winner to see it.";
    if (corrected && !Object.keys(asked.fields).length) return "Fill in a field to see it.";
    return post("/v1/dlq/resolutions", { ...asked, note: "" }, { dry_run: true });
  }, showWhatIsThere);
  const keepUp = () => content.isConnected && previewed !== JSON.stringify(request()) && preview.update();
  /** @param {Params} values */
  const act = async ({ note }) => {
    keepUp();
    if (!preview.isShown()) return;
    const counts = await post("/v1/dlq/resolutions", { ...request(), note });
    unsent = { ids: [], note: "" };
    closeDialogs();
    done(tellOutcome(counts));
  };
  const { name, effect } = DECISIONS[action];
  const text = ids.some((id) => unsent.ids.includes(id)) ? unsent.note : "";
  const content = form(
    { submit: propose ? "Propose" : name, act, remedy: showWhatIsThere },
    h("p", {}, effect, entries.length > 1 && " The whole selection takes effect, or none of it."),
    choices(action, entries, chosen),
    corrected?.parts,
    action !== "book_in_open_period" && overrideChoice(policy),
    preview.element,
    noteField("What did you check?", { text, autofocus: Boolean(chosen) }),
  );
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  let typing;
  content.addEventListener("input", () => {
    unsent = { ids, note: valuesOf(content).note };
    clearTimeout(typing);
    typing = setTimeout(keepUp, TYPING_MS);
  });
  content.addEventListener("change", ({ target }) => {
    if (target instanceof HTMLInputElement && target.name === "report_id") corrected?.offerPasses(target.value);
    keepUp();
  });
  corrected?.offerPasses(valuesOf(content).report_id);
  openDialog(entries.length > 1 ? `${name}: ${counted(entries.length, "entry", "entries")}` : name, content);
  preview.update();
}

/** @param {Required<Api<"Policy">>} policy */
export const hasClosedPeriods = (policy) => Object.values(policy.entities).some((entity) => entity.closed_through);

/** @param {Required<Api<"Policy">>} policy */
export const overrideChoice = (policy) =>
  hasClosedPeriods(policy) &&
  checkbox("override_closed", "Allow changes in closed periods. The audit records the override.");

/**
 * @param {(action: Decision) => void} open
 * @param {Decision[]} offered
 */
export const rulingButtons = (open, offered) =>
  offered.map((action) => button(DECISIONS[action].name, () => open(action), { "data-key": DECISIONS[action].key }));

/**
 * The rulings that make sense for an entry.
 * @param {Entry} entry
 * @param {Required<Api<"Policy">>} policy
 */
export function decisionsFor({ candidates, failure_reason }, { entities }) {
  const canBook = candidates.some((side) => side.event_ts);
  const isClosed = candidates.some(
    ({ fiscal_day, receiving_entity }) =>
      fiscal_day && fiscal_day <= (entities[receiving_entity ?? ""]?.closed_through ?? ""),
  );
  /** @type {Record<Decision, boolean>} */
  const fits = {
    // A dispatch and its receipt are two movements, so neither can win over the other.
    pick_winner: canBook && candidates.length > 1 && failure_reason !== "DAY_SKEW_EXCEEDED",
    book_separately: canBook,
    book_in_open_period: isClosed,
    correct: true,
    discard: true,
  };
  return ALL_DECISIONS.filter((action) => fits[action]);
}

/**
 * @param {Api<"Ruling">} ruling
 * @param {Entry} entry
 */
export function rulingInWords({ action, report_id, fields, note, override_closed }, { candidates }) {
  const side = candidates.find((side) => side.report_id === report_id);
  return [
    action === "reopen" ? "Take the ruling back" : DECISIONS[action].name,
    side && `: ${side.source_node}`,
    ...Object.entries(fields).map(([name, value]) => `; ${name} = ${value}`),
    override_closed && ", overriding closed periods",
    ". ",
    h("q", {}, note),
  ];
}
