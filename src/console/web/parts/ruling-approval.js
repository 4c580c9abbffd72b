// The dialogs in which proposals are approved, rejected or withdrawn.

import { post } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { counted } from "../lib/format.js";
import { session } from "../lib/session.js";
import { closeDialogs, openDialog } from "./dialog.js";
import { form, noteField } from "./forms.js";
import { effectsPreview, tellOutcome } from "./ruling-effects.js";
import { showWhatIsThere } from "./ruling.js";
import { notice, toast } from "./states.js";

/** @typedef {Api<"DeadLetter">} Entry */

/** @param {Entry} entry */
export const isOwn = ({ proposal }) => proposal?.actor === session.caller?.sub;

/** @param {Entry[]} entries */
const named = (entries) => entries.map(({ dlq_id, proposal }) => ({ dlq_id, proposal_id: proposal?.id }));

/**
 * @param {Entry[]} entries
 * @param {() => void} done
 */
export function openApproval(entries, done) {
  const others = entries.filter((entry) => !isOwn(entry));
  const own = entries.length - others.length;
  const leftOut =
    own > 0 &&
    notice("amber", `${counted(own, "proposal")} of your own left out`, "Another analyst has to approve those.");
  if (!others.length) return openDialog("Approve", leftOut);
  const request = { proposals: named(others) };
  const preview = effectsPreview(() => post("/v1/dlq/approvals", request, { dry_run: true }), showWhatIsThere);
  const act = async () => {
    if (!preview.isShown()) return;
    const counts = await post("/v1/dlq/approvals", request);
    closeDialogs();
    tellOutcome(counts);
    done();
  };
  const overriding = others.filter((entry) => entry.proposal?.override_closed).length;
  const content = form(
    { submit: "Approve", act, remedy: showWhatIsThere },
    leftOut,
    overriding > 0 &&
      notice("amber", "Closed periods", `${counted(overriding, "proposal overrides", "proposals override")} them.`),
    others.length > 1 && h("p", {}, "The whole selection takes effect, or none of it."),
    preview.element,
  );
  openDialog(`Approve ${counted(others.length, "proposal")}`, content);
  preview.update();
}

/**
 * @param {Entry[]} entries
 * @param {() => void} done
 */
export function openRejection(entries, done) {
  const verb = entries.every(isOwn) ? "Withdraw" : "Reject";
  /** @param {import("../lib/route.js").Params} values */
  const act = async ({ note }) => {
    const { rejected, withdrawn } = await post("/v1/dlq/rejections", { proposals: named(entries), note });
    closeDialogs();
    toast(
      rejected > 0 && `${counted(rejected, "proposal")} rejected. `,
      withdrawn > 0 && `${counted(withdrawn, "proposal")} withdrawn.`,
    );
    done();
  };
  openDialog(
    `${verb} ${counted(entries.length, "proposal")}`,
    form(
      { submit: verb, act, remedy: showWhatIsThere },
      h("p", {}, "No booking changes, and anyone can then propose another ruling."),
      noteField("Why?"),
    ),
  );
}
