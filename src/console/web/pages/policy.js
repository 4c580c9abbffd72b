import { readPolicy } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { SECOND, distinct, span } from "../lib/format.js";
import { inShort, labelOf, policySections } from "../lib/schema.js";
import { may, session } from "../lib/session.js";
import { actions, button, card, columns, facts, heading, id, link, muted, none, whole } from "../parts/basics.js";
import { catalogPanel } from "../parts/catalog.js";
import { saveJson } from "../parts/download.js";
import { openRemoval, openSettings } from "../parts/policy-dialogs.js";
import { table } from "../parts/table.js";

/** @import { VersionedPolicy } from "../lib/api.js" */
/** @import { Setting } from "../lib/schema.js" */
/** @typedef {Record<string, unknown>} Values */

const SHORT_VALUE = 32;

/**
 * In the order in which they are set up. A section that is not named here comes last, under its own name.
 * @type {Record<string, { title: string, hint: string, one?: string }>}
 */
const SECTIONS = {
  entities: {
    title: "Entities",
    one: "an entity",
    hint: "Whose books a movement goes into, and on which clock their days run",
  },
  nodes: {
    title: "Nodes",
    one: "a node",
    hint: "The systems that report movements. The most trusted account is booked",
  },
  plants: { title: "Plants", one: "a plant", hint: "Where readings come from" },
  feeds: { title: "Feeds", one: "a feed", hint: "Partners' own file layouts" },
  triage: { title: "Approval", hint: "Whether a second person has to agree" },
  inventory: { title: "Matching", hint: "What all nodes' reports are matched by" },
  slow_clock: { title: "Slow clock", hint: "Batches that arrived while the service's own clock was behind" },
};

/** @param {string} section A confined admin changes only its own entities and plants. */
const mayEdit = (section) => may("admin") && (!session.caller?.entities || ["entities", "plants"].includes(section));

/**
 * @param {string} name
 * @param {unknown} value
 */
const shown = (name, value) =>
  value === undefined
    ? none()
    : [id(inShort(value)), name.endsWith("_s") && Number(value) >= 60 && muted(` (${span(Number(value) * SECOND)})`)];

/**
 * A long value folds, since only an admin has a form in which to see it.
 * @param {string} name
 * @param {unknown} value
 */
function cell(name, value) {
  const text = value === undefined ? "" : inShort(value);
  return text.length > SHORT_VALUE
    ? h("details", {}, h("summary", {}, h("bdi", {}, `${text.slice(0, SHORT_VALUE - 8)}…`)), whole(text))
    : shown(name, value);
}

/**
 * @param {VersionedPolicy} stored
 * @param {string} section
 * @param {Setting} setting Of one member.
 * @param {Record<string, Values>} members
 */
function membersCard(stored, section, setting, members) {
  const { title = labelOf(section), hint, one = "one" } = SECTIONS[section] ?? {};
  const rows = Object.entries(members);
  const inUse = Object.keys(setting.kind === "group" ? setting.fields : {}).filter((name) =>
    rows.some(([, values]) => name in values),
  );
  /** @param {string} member */
  const controls = (member) =>
    mayEdit(section) &&
    actions(
      button("Edit", () => openSettings(stored, { title: `Edit ${member}`, section, setting, member }), {
        class: "chip",
        "aria-label": `Edit ${member}`,
      }),
      button("Remove", () => openRemoval(stored, section, member), {
        class: "chip quiet",
        "aria-label": `Remove ${member}`,
      }),
    );
  const add = () => openSettings(stored, { title: `Add ${one}`, section, setting, member: null });
  /** @typedef {import("../parts/table.js").Column<[string, Values]>} Column */
  return card(
    { title, hint, controls: mayEdit(section) && button(`Add ${one}`, add) },
    rows.length
      ? table(rows, [
          ["Name", ([name]) => id(name)],
          ...inUse.map((name) => /** @type {Column} */ ([labelOf(name), ([, values]) => cell(name, values[name])])),
          ["", ([name]) => controls(name), "tight"],
        ])
      : muted("None yet."),
  );
}

/**
 * @param {VersionedPolicy} stored
 * @param {string} section
 * @param {Setting} setting
 * @param {Values | undefined} values
 */
function settingsCard(stored, section, setting, values) {
  const { title = labelOf(section), hint } = SECTIONS[section] ?? {};
  const edit = button("Edit", () => openSettings(stored, { title, section, setting }), {
    "aria-label": `Edit ${title}`,
  });
  return card(
    { title, hint, controls: mayEdit(section) && edit },
    setting.kind === "group"
      ? facts(Object.keys(setting.fields).map((name) => [labelOf(name), shown(name, values?.[name])]))
      : h("p", {}, shown(section, values)),
  );
}

export async function policyPage() {
  const [stored, settings] = await Promise.all([readPolicy(), policySections()]);
  const version = Number(stored.etag.replace(/\D/g, ""));
  const values = /** @type {Record<string, Record<string, Values>>} */ (/** @type {unknown} */ (stored.policy));
  const sections = distinct([...Object.keys(SECTIONS), ...Object.keys(settings)]).map((name) => ({
    name,
    setting: settings[name],
  }));
  return [
    heading(
      "Policy",
      version
        ? `Version ${version}: who is trusted, and how their records are read.`
        : "None is stored yet. Start with an entity, then add its nodes.",
      version > 0 &&
        may("auditor", "admin") &&
        link("Earlier versions", "versions", {}, { class: "button", "data-key": "v" }),
      button("Download", () => saveJson(`policy-${version}`, stored.policy)),
    ),
    sections.map(
      ({ name, setting }) => setting.kind === "named" && membersCard(stored, name, setting.of, values[name] ?? {}),
    ),
    await catalogPanel(),
    columns(
      sections.map(
        ({ name, setting }) => setting.kind !== "named" && settingsCard(stored, name, setting, values[name]),
      ),
    ),
  ];
}
