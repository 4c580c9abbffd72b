import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { counted, number, percent, sum, words } from "../lib/format.js";
import { card, heading, id, muted, stats } from "../parts/basics.js";
import { saveJson } from "../parts/download.js";
import { PERIOD, filterBar, typedFilters } from "../parts/forms.js";
import { badFilter, empty, notice, task } from "../parts/states.js";
import { table } from "../parts/table.js";

/** @import { Params } from "../lib/route.js" */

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

/** @param {Api<"Completeness">} report */
const scopeOf = ({ entities, from, to }) => [
  entities ? entities.join(", ") || "no entity" : "all entities",
  `${from ?? "the start"} to ${to ?? "now"}`,
];

/** @param {Params} params */
async function download(params) {
  const report = await get("/v1/audit/completeness", typedFilters(params));
  saveJson(["completeness", ...scopeOf(report)].join(" ").replace(/[^\p{L}\d]+/gu, "-"), report);
}

/** @param {Params} params */
export async function completenessPage(params) {
  return [
    heading(
      "Completeness",
      "Every record that arrived on these UTC days, by where it stands now.",
      task("Download", () => download(params)),
    ),
    filterBar("completeness", params, PERIOD),
    await get("/v1/audit/completeness", params).then(reportView, badFilter),
  ];
}

/** @param {Api<"Completeness">} report */
function reportView(report) {
  const { total, sources, refused_batches, entities } = report;
  const equation = `${number(total.received)} received = ${OUTCOMES.map((name) => number(total[name])).join(" + ")}`;
  const refused = sum(refused_batches.map((row) => row.batches));
  const covered = `It covers ${scopeOf(report).join(", from ")}.`;
  if (!total.received && !refused) return notice("slate", "Nothing arrived", covered);
  return [
    refused > 0 &&
      notice(
        "amber",
        `${counted(refused, "batch was", "batches were")} refused whole`,
        "Check below that they came again.",
      ),
    [total, ...sources].every(addsUp)
      ? notice("green", "Every record is accounted for", `${equation}, and the same holds for each source. ${covered}`)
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
      {
        title: "Refused batches",
        hint: [
          "None of their records is counted above.",
          entities &&
            " Those of a sender that may post for every source belong to no entity, and are not shown to you.",
        ],
      },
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
