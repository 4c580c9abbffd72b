// Maps a file's own columns and codes to fields, by choosing. Each choice gives a new feed.

import { h } from "../lib/dom.js";
import { id, muted } from "./basics.js";
import { field, input, select } from "./forms.js";
import { table } from "./table.js";

/** @typedef {Partial<Api<"Feed">>} Feed */
/** @typedef {Api<"FilePreview">} Preview */
/** @typedef {{ target: HTMLInputElement }} Changed */
/** @typedef {(change: (feed: Required<Feed>) => void) => void} Edit */

const STAMPS = ["event_ts", "local_ts"];
/** The fields that partners give as codes. */
const CODED = ["event_type", "source_node", "receiving_entity", "uom", "action", "location", "plant_id"];
const RULES = /** @type {const} */ (["negate_when", "skip_when"]);
// A column's choice starts with a space, which no column's name does, so none can be taken for this one.
const CONSTANT = "constant";

/** @param {string} name */
const letters = (name) => name.toLowerCase().replace(/[\s_-]/g, "");

/**
 * A partner's code or column may be called anything, `__proto__` too.
 * @template T
 * @param {Record<string, T>} members
 * @param {string} name
 * @param {T | undefined} value
 * @returns {Record<string, T>}
 */
const withMember = (members, name, value) =>
  Object.fromEntries([
    ...Object.entries(members).filter(([key]) => key !== name),
    ...(value === undefined ? [] : [[name, value]]),
  ]);

/**
 * @template T
 * @param {Record<string, T> | undefined} members
 * @param {string} name
 */
const member = (members, name) => (members && Object.hasOwn(members, name) ? members[name] : undefined);

/**
 * The columns that a field is read from: those that the feed names, or the one of its own name.
 * @param {string} name
 * @param {Preview} preview
 * @param {Feed} feed
 */
function columnsOf(name, { columns }, feed) {
  const find = (/** @type {string} */ wanted) => columns.find((it) => letters(it.name) === letters(wanted))?.name;
  const named = feed.columns?.[name];
  return named ? [named].flat().map((it) => find(it) ?? it) : [find(name) ?? []].flat();
}

/**
 * @param {string} name
 * @param {Required<Api<"Policy">>} policy
 */
function suggestions(name, { nodes, entities, plants, inventory }) {
  /** @type {Record<string, string[]>} */
  const known = {
    source_node: Object.keys(nodes),
    receiving_entity: Object.keys(entities),
    plant_id: Object.keys(plants),
    event_type: inventory.event_types ?? ["receipt", "dispatch", "invoice", "adjustment", "return", "count"],
    action: ["correct", "cancel"],
  };
  return known[name];
}

/**
 * @param {string} name
 * @param {Preview} preview
 * @param {Feed} feed
 * @param {Required<Api<"Policy">>} policy
 * @param {Edit} edit
 */
function fieldChoice(name, preview, feed, policy, edit) {
  const [first, ...rest] = columnsOf(name, preview, feed);
  const constant = first === undefined ? feed.constants?.[name] : undefined;
  const columns = preview.columns.map((it) => [
    ` ${it.name}`,
    it.values.length ? `${it.name} (${it.values[0].slice(0, 24)})` : it.name,
  ]);
  // A column of the field's own name is read unless another is chosen.
  const without = columnsOf(name, preview, { columns: {} }).length
    ? []
    : [
        ["", "Not in the file"],
        [CONSTANT, "A constant"],
      ];
  /** @param {Changed} event */
  const choose = ({ target: { value } }) =>
    edit((next) => {
      next.columns = withMember(next.columns, name, value.startsWith(" ") ? value.slice(1) : undefined);
      next.constants = withMember(next.constants, name, value === CONSTANT ? "" : undefined);
      next.values = withMember(next.values, name, undefined);
      for (const rule of first === undefined ? [] : RULES) next[rule] = withMember(next[rule], first, undefined);
    });
  /** @param {Changed} event */
  const join = ({ target: { value } }) =>
    edit((next) => (next.columns[name] = value ? [first, value.slice(1)] : first));
  /** @param {Changed} event */
  const set = ({ target: { value } }) => edit((next) => (next.constants[name] = value.trim()));
  const isRequired = preview.fields.indexOf(name) < preview.required;
  return [
    field(
      isRequired ? name : [name, muted(" optional")],
      select(
        { name: `column ${name}`, onchange: choose },
        [...without, ...columns],
        first ? ` ${first}` : constant === undefined ? "" : CONSTANT,
      ),
    ),
    constant !== undefined &&
      field(
        `${name} is always`,
        input({ name: `constant ${name}`, value: constant, onchange: set }, suggestions(name, policy)),
      ),
    STAMPS.includes(name) &&
      first !== undefined &&
      rest.length < 2 &&
      field(
        "Its time of day",
        select(
          { name: "time", onchange: join },
          [["", "In the same column"], ...columns],
          rest.length ? ` ${rest[0]}` : "",
        ),
      ),
  ];
}

/**
 * @param {string} name
 * @param {Api<"PreviewColumn">} column
 * @param {Feed} feed
 * @param {Required<Api<"Policy">>} policy
 * @param {Edit} edit
 */
function codeTable(name, column, feed, policy, edit) {
  const meanings = feed.values?.[name];
  /** @param {string} code */
  const meaning = (code) => {
    /** @param {Changed} event */
    const onchange = ({ target: { value } }) =>
      edit((next) => {
        const all = withMember(next.values[name] ?? {}, code, value.trim() || undefined);
        next.values = withMember(next.values, name, Object.keys(all).length ? all : undefined);
      });
    const placeholder = meanings ? "Not listed" : "Read as it is";
    const [value, label] = [member(meanings, code), `${name} for ${code}`];
    return input({ name: label, "aria-label": label, value, placeholder, onchange }, suggestions(name, policy));
  };
  /** @param {string} code */
  const effect = (code) => {
    /** @param {Changed} event */
    const onchange = ({ target: { value } }) =>
      edit((next) => {
        for (const rule of RULES) {
          const others = (member(next[rule], column.name) ?? []).filter((it) => String(it) !== code);
          const codes = rule === value ? [...others, code] : others;
          next[rule] = withMember(next[rule], column.name, codes.length ? codes : undefined);
        }
      });
    const label = `Rows with ${column.name} ${code}`;
    const options = [
      ["", "Count as they are"],
      ["negate_when", "Change sign"],
      ["skip_when", "Are skipped"],
    ];
    const chosen = RULES.findLast((rule) => member(feed[rule], column.name)?.map(String).includes(code));
    return select({ name: label, "aria-label": label, onchange }, options, chosen);
  };
  return [
    h("h3", {}, "Codes in ", id(column.name), column.has_more && muted(", the first 50")),
    table(column.values, [
      ["Code", (code) => id(code)],
      [name, meaning],
      ["Its rows", effect],
    ]),
  ];
}

/**
 * @param {Preview} preview
 * @param {Feed} feed
 * @param {Required<Api<"Policy">>} policy
 * @param {(feed: Feed) => unknown} changed
 */
export function mapping(preview, feed, policy, changed) {
  // Choices can come faster than the page is drawn again, so each builds on the one before.
  let latest = feed;
  /** @type {Edit} */
  const edit = (change) => {
    const next = { columns: {}, constants: {}, values: {}, negate_when: {}, skip_when: {}, ...structuredClone(latest) };
    change(/** @type {Required<Feed>} */ (next));
    changed((latest = next));
  };
  /**
   * @param {string} label
   * @param {"sheet" | "decimal_mark"} name
   * @param {string[][]} options
   */
  const setting = (label, name, options) => {
    /** @param {Changed} event */
    const onchange = ({ target: { value } }) => edit((next) => Object.assign(next, { [name]: value || undefined }));
    return field(label, select({ name, onchange }, options, feed[name] ?? ""));
  };
  const sheets =
    preview.sheets.length > 1 &&
    setting("Sheet", "sheet", [["", "The one with the columns"], ...preview.sheets.map((it) => [it])]);
  if (!preview.columns.length) return h("div", { class: "field-grid" }, sheets);
  const codes = CODED.filter((name) => preview.fields.includes(name)).map((name) => {
    const [first, ...rest] = columnsOf(name, preview, feed);
    const column = rest.length ? undefined : preview.columns.find((it) => it.name === first);
    return column?.values.length ? codeTable(name, column, feed, policy, edit) : [];
  });
  return h(
    "div",
    { class: "form" },
    h("h3", {}, "Columns"),
    h(
      "div",
      { class: "field-grid" },
      sheets,
      preview.fields
        .filter((name) => !name.startsWith("edi_"))
        .map((name) => fieldChoice(name, preview, feed, policy, edit)),
      setting("Decimal mark", "decimal_mark", [
        ["", "From the file"],
        [".", "Point: 1,234.5"],
        [",", "Comma: 1.234,5"],
      ]),
    ),
    codes,
  );
}
