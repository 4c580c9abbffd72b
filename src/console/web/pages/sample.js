import { get } from "../lib/api.js";
import { counted, number } from "../lib/format.js";
import { button, card, heading, link, muted, statusBadge } from "../parts/basics.js";
import { saveJson } from "../parts/download.js";
import { filterBar } from "../parts/forms.js";
import { empty, later } from "../parts/states.js";
import { table } from "../parts/table.js";
import { ENTRY_COLUMNS } from "./audit.js";

/** @import { Params } from "../lib/route.js" */

const FILTERS = [
  { name: "seed", label: "Seed" },
  { name: "size", label: "Size", type: "number" },
  { name: "seq_to", label: "Through entry", type: "number" },
];

/** @type {import("../parts/table.js").Column<Api<"SampledReport">>[]} */
const COLUMNS = [
  ...ENTRY_COLUMNS.filter(([name]) => name !== "Kind"),
  [
    "Status now",
    (it) => (it.present_status ? statusBadge(it.present_status) : muted("outside your entities")),
    "tight",
  ],
];

/** @param {Params} params */
async function drawn(params) {
  const sample = await get("/v1/audit/sample", params);
  const { items, seq_from, seq_to } = sample;
  if (!items.length) return empty("Nothing to draw from", "This stretch of the audit has no inventory reports.");
  const controls = [
    !params.seq_to && link("Fix this draw in the link", "sample", { ...params, seq_to }, { class: "button quiet" }),
    button("Download", () => saveJson(`sample-${seq_from}-${seq_to}`, sample)),
  ];
  const hint = `Drawn from the entries ${number(seq_from)} to ${number(seq_to)}`;
  return card({ title: counted(items.length, "report"), hint, controls }, table(items, COLUMNS));
}

/** @param {Params} params */
export async function samplePage(params) {
  return [
    heading("Sample", "Reports drawn at random. The same seed over the same stretch of the audit draws the same ones."),
    filterBar("sample", params, FILTERS, { submit: "Draw" }),
    params.seed
      ? later(() => drawn(params))
      : empty("Choose a seed", "Any text will do, such as a working paper's number."),
  ];
}
