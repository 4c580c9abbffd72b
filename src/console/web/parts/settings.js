// Form fields for any setting of the policy. One that is not touched gives back exactly the value that it was given.

import { h } from "../lib/dom.js";
import { SECOND, distinct, span } from "../lib/format.js";
import { inShort, isRecord, labelOf } from "../lib/schema.js";
import { button } from "./basics.js";
import { field, input, select } from "./forms.js";

/** @import { Child } from "../lib/dom.js" */
/** @import { Setting } from "../lib/schema.js" */

/** @typedef {{ element: HTMLElement, read: () => unknown }} Editor `read` gives undefined for what is not set. */
/** @typedef {{ name: string, label: string, entities: string[] }} Place */

/** Closing a period is an act of its own, with a preview. */
const READ_ONLY = { closed_through: "Set by closing or reopening a period." };

/** @param {Place} place */
function suggestionsFor({ name, entities }) {
  if (name.endsWith("zone")) return distinct(["UTC", ...Intl.supportedValuesOf("timeZone")]);
  return name.endsWith("_entity") ? entities : undefined;
}

/** @param {Setting} setting */
const hintOf = ({ description }) => description?.replaceAll("`", "");

/**
 * @param {Setting} setting
 * @param {string} text
 */
function parse({ kind, isOptional, takesOne }, text) {
  if (kind === "words") {
    const lines = text
      .split("\n")
      .map((line) => line.trim())
      .filter(Boolean);
    if (takesOne && lines.length === 1) return lines[0];
    return lines.length || !isOptional ? lines : undefined;
  }
  if (!text.trim()) return undefined;
  if (kind === "switch") return text === "true";
  return kind === "whole" || kind === "decimal" ? Number(text) : text.trim();
}

/**
 * @param {Setting} setting
 * @param {string} text
 * @param {Place} place
 * @returns {[HTMLInputElement | HTMLSelectElement | HTMLTextAreaElement, Child?]}
 */
function control(setting, text, place) {
  const { kind, isRequired: required, minimum: min, maximum: max } = setting;
  const usual = inShort(setting.default);
  const unset = required || (text && usual) ? [] : [["", usual ? `Default: ${usual}` : "Not set"]];
  if (kind === "choice") return [select({ required }, [...unset, ...(setting.enum ?? []).map((it) => [it])], text)];
  if (kind === "switch") return [select({}, [...unset, ["true", "Yes"], ["false", "No"]], text)];
  if (kind === "words") {
    const rows = Math.min(Math.max(text.split("\n").length, setting.takesOne ? 1 : 2), 6);
    return [h("textarea", { rows, spellcheck: "false", placeholder: "One on each line", required }, text)];
  }
  const readonly = place.name in READ_ONLY;
  const numeric = kind !== "text" && { type: "number", min, max, step: kind === "whole" ? 1 : "any" };
  const placeholder = readonly ? "" : usual || (setting.example ? `such as ${setting.example}` : "");
  return input({ value: text, required, readonly, placeholder, ...numeric }, suggestionsFor(place));
}

/**
 * @param {Setting} setting
 * @param {unknown} value
 * @param {Place} place
 * @returns {Editor}
 */
function plainEditor(setting, value, place) {
  const text = [value ?? ""].flat().join("\n");
  const [box, suggestions] = control(setting, text, place);
  const length = h("b");
  const showLength = () =>
    (length.textContent = Number(box.value) >= 60 ? `${span(Number(box.value) * SECOND)}. ` : "");
  if (place.name.endsWith("_s")) {
    box.addEventListener("input", showLength);
    showLength();
  }
  box.ariaLabel = place.label;
  const hint = Object.entries(READ_ONLY).find(([name]) => name === place.name)?.[1] ?? hintOf(setting);
  return {
    element: field(place.label, box, suggestions, place.name && h("small", {}, length, hint)),
    read: () =>
      box.value === text && value !== undefined ? value : box.value === text ? undefined : parse(setting, box.value),
  };
}

/**
 * @param {Record<string, Setting>} fields
 * @param {unknown} value
 * @param {Place} place
 * @returns {Editor}
 */
function groupEditor(fields, value, { entities }) {
  const given = isRecord(value) ? value : {};
  const parts = Object.entries(fields).map(([name, setting]) => ({
    name,
    ...editor(setting, given[name], { name, label: labelOf(name), entities }),
  }));
  const elements = parts.map((part) => part.element);
  const isPlain = (/** @type {HTMLElement} */ element) => element.matches("label");
  return {
    element: h(
      "div",
      { class: "settings" },
      elements.filter(isPlain),
      elements.filter((it) => !isPlain(it)),
    ),
    read: () => Object.fromEntries(parts.map(({ name, read }) => [name, read()]).filter(([, it]) => it !== undefined)),
  };
}

/**
 * Rows that can be added and removed: under names, or in a list.
 * @param {Setting & { of: Setting }} setting
 * @param {unknown} value
 * @param {Place} place
 * @returns {Editor}
 */
function rowsEditor(setting, value, place) {
  const isNamed = setting.kind === "named";
  /** @type {Set<{ key: HTMLInputElement, read: () => unknown }>} */
  const rows = new Set();
  const list = h("div", { class: "form" });
  /** @param {[string, unknown]} member */
  const addRow = ([name, item]) => {
    const [key] = input({ value: name, required: true });
    const { element, read } = editor({ ...setting.of, isRequired: true }, item, { ...place, name: "", label: "Value" });
    const row = { key, read };
    const remove = () => {
      rows.delete(row);
      shown.remove();
    };
    /** @type {HTMLElement} */
    const shown = h(
      "div",
      { class: "setting-row" },
      isNamed && field("Name", key),
      element,
      button("Remove", remove, { class: "quiet" }),
    );
    rows.add(row);
    list.append(shown);
    return shown;
  };
  Object.entries(value ?? {}).forEach(addRow);
  const add = () => addRow(["", undefined]).querySelector("input")?.focus();
  const read = () => {
    if (!rows.size) return value && !Object.keys(value).length ? value : undefined;
    if (!isNamed) return [...rows].map((row) => row.read());
    const names = [...rows].map((row) => row.key.value.trim());
    const twice = names.find((name, at) => names.indexOf(name) < at);
    if (twice !== undefined) throw new Error(`${place.label}: “${twice}” is named twice.`);
    return Object.fromEntries([...rows].map((row, at) => [names[at], row.read()]));
  };
  const parts = [h("legend", {}, place.label), place.name && h("small", {}, hintOf(setting)), list];
  const more = button("Add", add, { class: "chip", "aria-label": `Add to ${place.label}` });
  return { element: h("fieldset", { class: "setting-rows" }, parts, more), read };
}

/**
 * @param {Setting} setting
 * @param {unknown} value
 * @param {Place} place
 * @returns {Editor}
 */
export function editor(setting, value, place) {
  if (setting.kind === "group") return groupEditor(setting.fields, value, place);
  return "of" in setting ? rowsEditor(setting, value, place) : plainEditor(setting, value, place);
}
