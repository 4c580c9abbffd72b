import { fill, h } from "../lib/dom.js";
import { words } from "../lib/format.js";
import { REASONS, REASON_CODES } from "../lib/reasons.js";
import { go } from "../lib/route.js";
import { actions, link } from "./basics.js";
import { failure, toastFailure } from "./states.js";

/** @import { Attributes, Child } from "../lib/dom.js" */
/** @import { Params } from "../lib/route.js" */

/**
 * `options` are value and label.
 * @typedef {{ name: string, label: string, type?: string, options?: string[][], suggestions?: string[] }} Filter
 */

let lists = 0;

/**
 * @param {Child} label
 * @param {Child[]} control
 */
export const field = (label, ...control) => h("label", { class: "field" }, h("span", {}, label), ...control);

/**
 * @param {Attributes} attributes
 * @param {string[]} [suggestions]
 * @returns {[HTMLInputElement, HTMLDataListElement | undefined]}
 */
export function input(attributes, suggestions) {
  const list = suggestions && `suggestions-${lists++}`;
  return [
    h("input", { autocomplete: "off", spellcheck: "false", list, ...attributes }),
    suggestions &&
      h(
        "datalist",
        { id: list },
        suggestions.map((value) => h("option", { value })),
      ),
  ];
}

/**
 * @param {Attributes} attributes
 * @param {string[][]} options
 * @param {string} [chosen]
 */
export function select(attributes, options, chosen = "") {
  const all = !chosen || options.some(([value]) => value === chosen) ? options : [...options, [chosen]];
  return h(
    "select",
    attributes,
    all.map(([value, label = value]) => h("option", { value, selected: value === chosen }, label)),
  );
}

/**
 * @param {string} name
 * @param {Child} label
 */
export const checkbox = (name, label) => h("label", { class: "choice" }, h("input", { type: "checkbox", name }), label);

/** @param {string} placeholder */
export const noteField = (placeholder, { text = "", autofocus = false } = {}) =>
  field(
    "Note for the audit",
    h("textarea", { name: "note", required: true, rows: 2, maxlength: 1000, placeholder, autofocus }, text),
  );

/** @param {HTMLFormElement} element */
export const valuesOf = (element) => /** @type {Params} */ (Object.fromEntries(new FormData(element)));

/**
 * A form that shows its own failure and keeps what was typed. Ctrl+Enter sends it.
 * @param {{ submit: string, act: (values: Params) => Promise<unknown>, remedy?: (error: unknown) => Child }} behaviour
 * @param {Child[]} fields
 */
export function form({ submit, act, remedy }, ...fields) {
  const problem = h("div", { class: "later" });
  const send = h("button", { class: "primary" }, submit);
  /** @param {Event} event */
  const onsubmit = async (event) => {
    event.preventDefault();
    if (send.disabled) return;
    send.disabled = true;
    fill(problem);
    await act(valuesOf(element)).catch((error) => {
      if (!element.isConnected) return toastFailure(submit, error);
      fill(problem, failure(error, remedy?.(error)));
      problem.firstElementChild?.scrollIntoView({ block: "nearest" });
    });
    send.disabled = false;
  };
  /** @param {KeyboardEvent} event */
  const onkeydown = (event) => event.key === "Enter" && (event.ctrlKey || event.metaKey) && element.requestSubmit();
  /** @type {HTMLFormElement} */
  const element = h("form", { class: "form", onsubmit, onkeydown }, ...fields, problem, actions(send));
  return element;
}

/**
 * Filters that are kept in the page's link. A choice applies at once, and typed text with Enter.
 * @param {string} page
 * @param {Params} params
 * @param {Filter[]} filters
 * @param {{ submit?: string, keep?: Params }} options
 */
export function filterBar(page, params, filters, { submit = "Apply", keep = {} } = {}) {
  const apply = () => go(page, { ...keep, ...valuesOf(element) });
  // A link may carry any filter of the API, and none may apply unseen.
  const others = Object.keys(params).filter((name) => !(name in keep) && !filters.some((it) => it.name === name));
  /** @type {Filter[]} */
  const shown = [...filters, ...others.map((name) => ({ name, label: words(name) }))];
  const fields = shown.map(({ name, label, type, options, suggestions }, at) => {
    const common = { name, ...(at === 0 && { "data-key": "/", "data-hint": "Go to the filters" }) };
    return field(
      label,
      options
        ? select({ ...common, onchange: apply }, options, params[name])
        : input({ ...common, type, value: params[name] }, suggestions),
    );
  });
  /** @param {Event} event */
  const onsubmit = (event) => {
    event.preventDefault();
    apply();
  };
  const clear = shown.some(({ name }) => params[name]) && link("Clear", page, keep, { class: "button quiet" });
  /** @type {HTMLFormElement} */
  const element = h(
    "form",
    { class: "filters", role: "search", onsubmit },
    fields,
    actions(h("button", {}, submit), clear),
  );
  return element;
}

/** @type {Filter[]} */
export const PERIOD = [
  { name: "from", label: "From", type: "date" },
  { name: "to", label: "To", type: "date" },
];

/** @type {Filter[]} */
export const LINE = [
  { name: "sku_id", label: "SKU" },
  { name: "asn_id", label: "ASN" },
];

/** @type {Filter} */
export const REASON = {
  name: "failure_reason",
  label: "Reason",
  options: [["", "Any"], ...REASON_CODES.map((code) => [code, REASONS[code].name])],
};

/** @type {Filter} */
export const STREAM = {
  name: "stream",
  label: "Stream",
  options: [
    ["", "Both"],
    ["inventory", "Inventory"],
    ["telemetry", "Telemetry"],
  ],
};

/**
 * @param {string} name
 * @param {string} label Says which kind of day it is.
 */
export const dayFilters = (name, label = "Fiscal day") =>
  PERIOD.map((end) => ({ ...end, name: `${name}_${end.name}`, label: `${label} ${end.name}` }));

/**
 * The page's filters as they are typed now, which are also applied, so that the page shows what was asked for.
 * @param {Params} applied
 */
export function typedFilters(applied) {
  /** @type {HTMLFormElement | null} */
  const bar = document.querySelector("form.filters");
  if (!bar) return applied;
  if (!bar.reportValidity()) throw new Error("A filter is only partly filled in.");
  const typed = valuesOf(bar);
  if (Object.entries(typed).some(([name, value]) => value !== (applied[name] ?? ""))) bar.requestSubmit();
  return { ...applied, ...typed };
}
