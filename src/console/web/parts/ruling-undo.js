// The dialog in which a mistaken ruling is taken back.

import { post } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { refresh } from "../lib/route.js";
import { closeDialogs, openDialog } from "./dialog.js";
import { form, noteField, valuesOf } from "./forms.js";
import { effectsPreview, tellOutcome } from "./ruling-effects.js";
import { overrideChoice, showWhatIsThere } from "./ruling.js";

/**
 * @param {Api<"DeadLetter">} entry
 * @param {Required<Api<"Policy">>} policy
 */
export function openReopening({ dlq_id: id, revision, stream }, policy) {
  const propose = Boolean(policy.triage.require_approval);
  /**
   * @param {string} note
   * @param {boolean} dry_run
   */
  const send = (note, dry_run) => {
    const override_closed = Boolean(valuesOf(content).override_closed);
    return post("/v1/dlq/{id}/reopening", { revision, note, override_closed, propose }, { id, dry_run });
  };
  const preview = effectsPreview(() => send("", true), showWhatIsThere);
  /** @param {import("../lib/route.js").Params} values */
  const act = async ({ note }) => {
    if (!preview.isShown()) return;
    const { reopening, effects } = await send(note, false);
    closeDialogs();
    tellOutcome({ proposed: reopening ? 0 : 1, effects });
    refresh();
  };
  const isReading = stream === "telemetry";
  const override = !isReading && overrideChoice(policy);
  if (override) override.addEventListener("change", preview.update);
  /** @type {HTMLFormElement} */
  const content = form(
    { submit: propose ? "Propose" : "Reopen", act, remedy: showWhatIsThere },
    h(
      "p",
      {},
      `The ${isReading ? "reading" : "line"} is decided as if this ruling had never been made. Both stay in the audit.`,
    ),
    override,
    preview.element,
    noteField("What was wrong with the ruling?"),
  );
  openDialog("Take the ruling back", content);
  preview.update();
}
