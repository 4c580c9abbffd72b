import { readPolicy, writePolicy } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { refresh } from "../lib/route.js";
import { may } from "../lib/session.js";
import { button, card, columns, day, heading, id, none } from "../parts/basics.js";
import { openDialog } from "../parts/dialog.js";
import { field, form } from "../parts/forms.js";
import { empty, toast } from "../parts/states.js";
import { table } from "../parts/table.js";
import { openZoneChange, reloadIfStale } from "../parts/zone.js";

/** @param {import("../lib/api.js").VersionedPolicy} stored */
function openEditor({ policy, etag }) {
  /** @param {import("../lib/route.js").Params} values */
  const act = async ({ text }) => {
    await writePolicy({ policy: JSON.parse(text), etag });
    toast("The policy is saved. Stored records keep their times until a repair.");
    refresh();
  };
  const editor = h(
    "textarea",
    { name: "text", class: "raw", rows: 22, spellcheck: "false" },
    JSON.stringify(policy, null, 2),
  );
  openDialog(
    "Edit the policy",
    form({ submit: "Save", act, remedy: reloadIfStale }, field("The whole document, as JSON", editor)),
  );
}

/**
 * @template Section
 * @param {string} title
 * @param {Record<string, Section>} sections
 * @param {import("../parts/table.js").Column<Section & { name: string }>[]} more
 */
function sectionCard(title, sections, more) {
  const rows = Object.entries(sections).map(([name, section]) => ({ ...section, name }));
  return card(
    { title },
    rows.length
      ? table(rows, [["Name", (row) => id(row.name)], ...more])
      : empty("None yet", "An admin adds them to the policy."),
  );
}

export async function policyPage() {
  const stored = await readPolicy();
  const { nodes, entities, plants } = stored.policy;
  /** @param {string} node */
  const change = (node) =>
    may("admin") &&
    button("Change the zone", () => openZoneChange(node, stored), {
      class: "chip",
      "aria-label": `Change the zone of ${node}`,
    });
  return [
    heading(
      "Policy",
      `Version ${stored.etag.replace(/\D/g, "")}: who is trusted, and in which zone their stamps are read.`,
      may("admin") && button("Edit the document", () => openEditor(stored), { "data-key": "e" }),
    ),
    sectionCard("Nodes", nodes, [
      ["Trust", (node) => String(node.trust_rank)],
      ["Entity", (node) => id(node.receiving_entity)],
      ["Zone of bare stamps", (node) => node.timezone ?? none()],
      ["", (node) => change(node.name), "tight"],
    ]),
    columns(
      sectionCard("Entities", entities, [
        ["Fiscal zone", (entity) => entity.fiscal_zone],
        ["Closed through", (entity) => day(entity.closed_through)],
      ]),
      sectionCard("Plants", plants, [
        ["Zone", (plant) => plant.timezone ?? none()],
        ["Shifts", (plant) => plant.shifts?.map((shift) => shift.name).join(", ") || none()],
      ]),
    ),
  ];
}
