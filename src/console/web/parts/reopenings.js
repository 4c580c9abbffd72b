// Reopening closed days, and what waits for a second person to do with them.

import { get, post } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { refresh } from "../lib/route.js";
import { may, session } from "../lib/session.js";
import { actions, button, day, id, link, time } from "./basics.js";
import { closeDialogs, openDialog } from "./dialog.js";
import { field, form, input, noteField } from "./forms.js";
import { endOfMonthBefore } from "./period.js";
import { notice, toast } from "./states.js";

/** @import { Params } from "../lib/route.js" */
/** @typedef {Api<"ClosingRecord">} ClosingRecord */

const EFFECT =
  "New reports are then booked on the reopened days, and exchange rates loaded since the close apply to them. What waits because they were closed stays until a repair or a ruling.";

/** @param {ClosingRecord} record */
function done({ status, entity, closed_through }) {
  closeDialogs();
  if (status === "proposed") toast("The reopening waits for a second person.");
  else toast(id(entity), closed_through ? ` is closed through ${closed_through}.` : " has no closed day.");
  refresh();
}

/**
 * @param {string} entity
 * @param {string} closedThrough
 * @param {boolean} needsApproval
 */
export function openReopening(entity, closedThrough, needsApproval) {
  /** @param {Params} values */
  const act = async ({ closed_through, note }) =>
    done(await post("/v1/inventory/reopenings", { entity, closed_through: closed_through || null, note }));
  openDialog(
    "Reopen closed days",
    form(
      { submit: needsApproval ? "Propose the reopening" : "Reopen", act },
      h("p", {}, id(entity), ` is closed through ${closedThrough}. ${EFFECT}`),
      field(
        "Last day that stays closed (empty for none)",
        input({ name: "closed_through", type: "date", value: endOfMonthBefore(closedThrough) }),
      ),
      noteField("Why must they be opened?"),
    ),
  );
}

/** @param {ClosingRecord} record */
const daysOf = ({ closed_through, previously_closed_through }) => [
  ...(closed_through ? ["the days after ", day(closed_through)] : ["every day"]),
  " through ",
  day(previously_closed_through),
];

/** @param {ClosingRecord} proposal */
export function waitingReopening(proposal) {
  const { entity, actor, note, at, previously_closed_through: closed_through } = proposal;
  const approve = async () =>
    done(await post("/v1/inventory/reopenings/{id}/approval", undefined, { id: proposal.id }));
  /** @param {Params} values */
  const decline = async (values) => {
    await post("/v1/inventory/closings", { entity, closed_through, note: values.note });
    done({ ...proposal, status: "done", closed_through });
  };
  const openApproval = () =>
    openDialog(
      "Approve the reopening",
      form({ submit: "Reopen", act: approve }, h("p", {}, "This opens ", daysOf(proposal), `. ${EFFECT}`)),
    );
  const openDecline = () =>
    openDialog("Keep the days closed", form({ submit: "Keep them closed", act: decline }, noteField("Why not?")));
  const isOwn = actor === session.caller?.sub;
  return notice(
    "amber",
    ["A reopening of ", id(entity), " waits for a second person"],
    [id(actor), " proposed at ", time(at), " UTC to open ", ...daysOf(proposal), ": ", note],
    may("admin") &&
      actions(!isOwn && button("Approve", openApproval), button(isOwn ? "Withdraw" : "Decline", openDecline)),
  );
}

/** The reopenings, and the repairs into closed periods, that wait for approval. */
export async function waitingOverrides() {
  const [closings, repairs] = await Promise.all([
    get("/v1/inventory/closings", { status: "proposed" }),
    get("/v1/repairs", { status: "proposed" }),
  ]);
  return [
    ...closings.items.map(waitingReopening),
    ...repairs.items.map(({ repair_id, actor, note }) =>
      notice(
        "amber",
        `Repair ${repair_id} overrides closed periods, and waits for a second person`,
        [id(actor), ": ", note],
        link("Review it", "repair", { id: repair_id }, { class: "button" }),
      ),
    ),
  ];
}
