import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { number, percent, sum, words } from "../lib/format.js";
import { button, card, heading, id, muted, stats } from "../parts/basics.js";
import { saveJson } from "../parts/download.js";
import { PERIOD, filterBar } from "../parts/forms.js";
import { empty, notice } from "../parts/states.js";
import { table } from "../parts/table.js";

const OUTCOMES = /** @type {const} */ (["resolved", "collapsed", "duplicate", "dead_lettered", "discarded"]);

/** @param {Api<"Outcomes">} row */
const addsUp = (row) => row.received === sum(OUTCOMES.map((name) => row[name]));

/** @param {Api<"Completeness">} report */
function sourceTable({ sources }) {
  if (!sources.length) return empty("Nothing arrived", "No record arrived on these days.");
  /** @typedef {import("../parts/table.js").Column<typeof sources[number]>} Column */
  return table(sources, [
    ["Source", (row) => (row.source ? id(row.source) : muted("not named"))],
    ["Stream", (row) => words(row.stream)],
    ["Received", (row) => h("b", {}, number(row.received)), "number"],
    ...OUTCOMES.map((name) => /** @type {Column} */ ([words(name), (row) => number(row[name]), "number"])),
  ]);
}

/** @param {import("../lib/route.js").Params} params */
export async function completenessPage(params) {
  const report = await get("/v1/audit/completeness", params);
  const { total, sources, refused_batches } = report;
  const equation = `${number(total.received)} received = ${OUTCOMES.map((name) => number(total[name])).join(" + ")}`;
  return [
    heading(
      "Completeness",
      "Every record that arrived on these UTC days, by where it stands now.",
      button("Download", () => saveJson("completeness", report)),
    ),
    filterBar("completeness", params, PERIOD),
    [total, ...sources].every(addsUp)
      ? notice("green", "Every record is accounted for", `${equation}, and the same holds for each source.`)
      : notice("rose", "The counts do not add up", "Run dateline audit verify against the database."),
    stats(
      OUTCOMES.map((name) => ({
        label: words(name),
        value: number(total[name]),
        note: percent(total[name] / (total.received || 1)),
      })),
    ),
    card({ title: "By source" }, sourceTable(report)),
    card(
      { title: "Refused batches", hint: "Refused whole, so none of their records is counted above" },
      refused_batches.length
        ? table(refused_batches, [
            ["Sender", (row) => id(row.actor)],
            ["Stream", (row) => words(row.stream)],
            ["HTTP status", (row) => String(row.http_status)],
            ["Batches", (row) => number(row.batches), "number"],
          ])
        : muted("None."),
    ),
  ];
}
