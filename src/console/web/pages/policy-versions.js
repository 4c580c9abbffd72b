import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { counted, instant } from "../lib/format.js";
import { differences, inShort } from "../lib/schema.js";
import { button, card, heading, id, link, muted, raw, time, whole } from "../parts/basics.js";
import { saveJson } from "../parts/download.js";
import { filterBar } from "../parts/forms.js";
import { empty } from "../parts/states.js";
import { table } from "../parts/table.js";

async function allVersions() {
  /** @type {Api<"PolicyVersion">[]} */
  const versions = [];
  for (let cursor = /** @type {string | null | undefined} */ (""); typeof cursor === "string";) {
    /** @type {Answer<"/v1/policy/versions", "get">} */
    const page = await get("/v1/policy/versions", { cursor });
    versions.push(...page.items);
    cursor = page.next_cursor;
  }
  return versions;
}

/** @param {unknown} value */
const shown = (value) => (value === undefined ? muted("not set") : whole(inShort(value)));

/**
 * @param {Api<"PolicyVersion"> | undefined} other
 * @param {Api<"PolicyVersion">} chosen
 */
function comparison(other, chosen) {
  const rows = differences(other?.policy ?? {}, chosen.policy);
  return card(
    { title: other ? `${counted(rows.length, "difference")} from version ${other.version}` : "The first version" },
    rows.length
      ? table(rows, [
          ["Setting", (row) => h("code", {}, whole(row.path.join(".")))],
          [other ? `Version ${other.version}` : "Before", (row) => shown(row.before)],
          [`Version ${chosen.version}`, (row) => shown(row.after)],
        ])
      : muted("The settings that your token reaches are the same in both."),
  );
}

/** @param {import("../lib/route.js").Params} params */
export async function policyVersionsPage(params) {
  const versions = await allVersions();
  const top = heading(
    "Policy versions",
    "Every version that was stored, and what it changed.",
    link("Back to the policy", "policy", {}, { class: "button quiet", "data-key": "u" }),
  );
  // Closing a period or changing the catalog takes a version number too, and leaves the document as it was.
  const chosen = versions.findLast((it) => !params.version || it.version <= Number(params.version));
  if (!chosen) return [top, empty("No such version", "No policy had been stored by then.")];
  const other = params.against
    ? versions.find((it) => it.version === Number(params.against))
    : versions.findLast((it) => it.version < chosen.version);
  const options = versions
    .toReversed()
    .map((it) => [String(it.version), `${it.version}: ${instant(it.stored_at)}, ${it.actor}`]);
  return [
    top,
    filterBar(
      "versions",
      { ...params, version: String(chosen.version) },
      [
        { name: "version", label: "Version", options },
        { name: "against", label: "Compared with", options: [["", "The one before"], ...options] },
      ],
      { submit: "Compare" },
    ),
    comparison(other, chosen),
    card(
      {
        title: `Version ${chosen.version} in full`,
        hint: ["Stored by ", id(chosen.actor), " at ", time(chosen.stored_at), ` UTC, in audit entry ${chosen.seq}`],
        controls: button("Download", () => saveJson(`policy-${chosen.version}`, chosen.policy)),
      },
      raw(JSON.stringify(chosen.policy, null, 2)),
    ),
  ];
}
