// A repair is always previewed first, and then runs bound to that preview.

import { failedWith, post, readPolicy } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { counted } from "../lib/format.js";
import { go, refresh } from "../lib/route.js";
import { button, card, heading } from "../parts/basics.js";
import { openDialog } from "../parts/dialog.js";
import { effectsView } from "../parts/effects.js";
import { LINE, REASON, STREAM, dayFilters, filterBar, form, noteField } from "../parts/forms.js";
import { hasClosedPeriods } from "../parts/ruling.js";
import { empty, later, notice } from "../parts/states.js";

/** @import { Params } from "../lib/route.js" */

const OVERRIDE = {
  name: "override_closed",
  label: "Closed periods",
  options: [
    ["", "Leave alone"],
    ["true", "Override"],
  ],
};

/**
 * @param {{ filter: Params, override_closed: boolean }} request
 * @param {Api<"RepairPreview">} preview
 */
function openConfirmation(request, { preview_id, counts }) {
  /** @param {Params} values */
  const act = async ({ note }) => {
    const { repair_id } = /** @type {Api<"Repair">} */ (await post("/v1/repairs", { ...request, note, preview_id }));
    go("repair", { id: repair_id });
  };
  /** @param {unknown} error */
  const remedy = (error) => failedWith(error, 409) && button("Preview again", refresh);
  const scope = `It reads exactly the ${counted(counts.records_read, "record")} of this preview, under the same policy. Batches go on arriving meanwhile, and you can cancel it.`;
  openDialog(
    "Run the repair",
    form(
      { submit: "Run", act, remedy },
      h("p", {}, scope, request.override_closed && " It overrides closed periods."),
      noteField("What was wrong?"),
    ),
  );
}

/** @param {{ filter: Params, override_closed: boolean }} request */
async function previewOf(request) {
  const preview = /** @type {Api<"RepairPreview">} */ (await post("/v1/repairs", request, { dry_run: true }));
  const { records_read, ...changes } = preview.counts;
  if (!records_read && !Object.values(changes).some(Boolean))
    return card({ title: "Preview" }, empty("No record matches", "Ids and names are matched exactly."));
  if (!Object.values(changes).some(Boolean)) {
    const advice = `The policy reads all ${counted(records_read, "record")} as they stand. If they are wrong, change the policy first.`;
    return card({ title: "Preview" }, empty("Nothing would change", advice));
  }
  const run = button("Run this repair", () => openConfirmation(request, preview), {
    class: "primary",
    "data-key": "r",
  });
  return [notice("blue", "This is a preview", "Nothing has changed yet.", run), ...effectsView(preview)];
}

/** @param {Params} params */
export async function previewPage(params) {
  const { policy } = await readPolicy();
  // With no filter a preview reads every record, so it waits to be asked.
  const { asked, override_closed, ...filter } = params;
  const filters = [
    { name: "source_node", label: "Node or plant", suggestions: Object.keys({ ...policy.nodes, ...policy.plants }) },
    ...LINE,
    REASON,
    STREAM,
    ...dayFilters("fiscal_day"),
    ...(hasClosedPeriods(policy) ? [OVERRIDE] : []),
  ];
  return [
    heading(
      "Preview a repair",
      "Reads stored raw records again under today's policy and zone rules, booked ones included.",
    ),
    filterBar("preview", params, filters, { submit: "Preview", keep: { asked: "yes" } }),
    asked || Object.keys(filter).length
      ? later(() => previewOf({ filter, override_closed: override_closed === "true" }))
      : card(
          { title: "Preview" },
          empty(
            "Choose the records",
            "Usually that is one node, after its zone was put right. With no filter, every record is read.",
          ),
        ),
  ];
}
