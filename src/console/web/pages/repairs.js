import { get, post } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { counted, number, percent, span, words } from "../lib/format.js";
import { refresh } from "../lib/route.js";
import { may, session } from "../lib/session.js";
import { actions, button, card, facts, heading, id, link, muted, statusBadge, time } from "../parts/basics.js";
import { effectsView } from "../parts/effects.js";
import { empty, failure, later, notice, task } from "../parts/states.js";
import { OPENS, pagedTable } from "../parts/table.js";

/** @typedef {Api<"Repair">} Repair */

const POLL_MS = 600;

/** @param {Repair} repair */
function scope({ filter }) {
  const conditions = Object.entries(filter).map(([name, value]) => h("div", {}, muted(`${words(name)} `), id(value)));
  return conditions.length ? conditions : "Every record";
}

export async function repairsPage() {
  const list = await pagedTable(
    (cursor) => get("/v1/repairs", { cursor }),
    [
      ["Repair", (it) => link(it.repair_id, "repair", { id: it.repair_id }, OPENS), "tight"],
      ["Status", (it) => statusBadge(it.status), "tight"],
      ["Records", scope],
      ["Note", (it) => [it.note, h("small", {}, id(it.actor))], "wide"],
      ["Entries cleared", (it) => number(it.counts.entries_cleared), "number"],
      ["Started, UTC", (it) => time(it.started_at), "tight"],
    ],
    empty("No repairs yet", "After the policy is put right, a repair brings the stored records in line with it."),
  );
  const start = may("analyst") && link("New repair", "preview", {}, { class: "button primary", "data-key": "n" });
  return [
    heading("Repairs", "Each ends with the ledger as if the policy had been right all along.", start),
    card({ title: "Newest first" }, list),
  ];
}

async function queueNow() {
  const { total } = await get("/v1/dlq/summary");
  const open = link("Open the queue", "queue", {}, { class: "button" });
  return notice(
    "green",
    "The repair is done",
    `The queue now holds ${counted(total, "open entry", "open entries")}.`,
    open,
  );
}

/**
 * What a repair into closed periods would do now, for the person who has to approve it.
 * @param {Repair} repair
 */
async function proposal({ repair_id, actor, filter, override_closed }) {
  const title = "It overrides closed periods, and waits for a second person";
  if (!may("analyst")) return notice("amber", title, "Nothing has changed yet.");
  const preview = await post("/v1/repairs", { filter, override_closed }, { dry_run: true });
  /** @param {"/v1/repairs/{id}/approval" | "/v1/repairs/{id}/cancel"} path */
  const answer = (path) => () => post(path, undefined, { id: repair_id }).then(refresh);
  const isOwn = actor === session.caller?.sub;
  const controls = actions(
    !isOwn && task("Approve and run", answer("/v1/repairs/{id}/approval"), { class: "primary" }),
    task(isOwn ? "Withdraw" : "Decline", answer("/v1/repairs/{id}/cancel")),
  );
  return [
    notice("amber", title, "Nothing has changed yet. This is what it would do.", controls),
    ...effectsView(preview),
  ];
}

/** @param {Repair} repair */
function ending(repair) {
  const { status, error } = repair;
  if (status === "proposed") return later(() => proposal(repair));
  const kept = "What it had done stays. Every line is either repaired or untouched.";
  if (status === "done") return later(queueNow);
  return status === "failed"
    ? notice("rose", "The repair failed", `${error}. ${kept}`)
    : notice("slate", "The repair was cancelled", kept);
}

/**
 * @param {import("../lib/route.js").Params} params
 * @param {AbortSignal} left
 */
export async function repairPage(params, left) {
  const read = () => get("/v1/repairs/{id}", { id: params.id });
  const first = await read();
  const [status, top, effects] = [h("span"), h("div", { class: "later" }), h("div", { class: "later" })];
  const [bar, share] = [h("progress", { "aria-label": "Progress" }), muted()];
  const cancel =
    may("analyst") && task("Cancel the repair", () => post("/v1/repairs/{id}/cancel", undefined, { id: params.id }));
  const running = card(
    {
      title: ["Running ", share],
      hint: "You can leave this page. The repair goes on, through a restart too.",
      controls: cancel,
    },
    bar,
  );

  /** @param {Repair} repair */
  const show = (repair) => {
    const took =
      repair.ended_at && muted(`, took ${span(Date.parse(repair.ended_at) - Date.parse(repair.started_at))}`);
    bar.value = repair.progress;
    share.textContent = percent(repair.progress);
    fill(status, statusBadge(repair.status));
    if (repair.status !== "running") fill(top, ending(repair));
    else if (!top.contains(running)) fill(top, running);
    const about = facts([
      ["Records", scope(repair)],
      ["Closed periods", repair.override_closed && "Overridden"],
      ["Note", repair.note],
      ["Approved by", repair.approved_by && id(repair.approved_by)],
      [
        repair.status === "proposed" ? "Proposed" : "Started",
        [id(repair.actor), " at ", time(repair.started_at), " UTC", took],
      ],
    ]);
    const [figures, ...rest] = effectsView(repair);
    const [hasStarted, hasEnded] = [repair.status !== "proposed", Boolean(repair.ended_at)];
    fill(effects, hasStarted && figures, card({ title: "About" }, about), hasEnded && rest);
    if (repair.status === "running") setTimeout(poll, POLL_MS);
  };
  const poll = () => left.aborted || read().then(show, (error) => fill(top, failure(error, button("Try again", poll))));
  show(first);
  return [
    heading(
      [`Repair ${first.repair_id} `, status],
      "Stored records, read again under the policy of its start.",
      link("All repairs", "repairs", {}, { class: "button quiet", "data-key": "u" }),
    ),
    top,
    effects,
  ];
}
