// The small pieces that every page is set from.

import { h, svg } from "../lib/dom.js";
import { instant, words } from "../lib/format.js";
import { REASONS } from "../lib/reasons.js";
import { href } from "../lib/route.js";
import { may } from "../lib/session.js";

/** @import { Attributes, Child } from "../lib/dom.js" */
/** @import { Query } from "../lib/route.js" */

/** @type {Record<string, string>} */
const STATUS_TONES = {
  open: "amber",
  cleared: "green",
  resolved: "teal",
  collapsed: "blue",
  duplicate: "slate",
  dead_lettered: "amber",
  booked: "teal",
  amended: "blue",
  withdrawn: "rose",
  running: "blue",
  done: "green",
  failed: "rose",
};

/** @type {Record<string, string>} */
const STANDINGS = { RESOLVED: "Booked", COLLAPSED: "Not booked itself", DEAD_LETTERED: "Held" };

/** @param {string} status */
export const statusTone = (status) => STATUS_TONES[status.toLowerCase()] ?? "slate";

/** @param {string} tone */
export const toned = (tone) => ({ "--tone": `var(--${tone})` });

/**
 * @param {Child} label
 * @param {string} tone
 */
export const badge = (label, tone) => h("span", { class: "badge", ...toned(tone) }, label);

/** @param {string} status */
export const statusBadge = (status) => badge(words(status), statusTone(status));

/** @param {Api<"FailureReason">} code */
export const reasonLabel = (code) =>
  h("span", { class: "dotted", title: code, ...toned(REASONS[code].tone) }, REASONS[code].name);

/** @param {Child[]} children */
export const muted = (...children) => h("span", { class: "muted" }, ...children);

export const none = () => muted("–");

/**
 * A sender's own text. It is isolated, so that it cannot reorder the text around it.
 * @param {string | null | undefined} text
 */
export const id = (text) => (text ? h("bdi", { class: "id" }, text) : none());

/**
 * Like `id`, for text that a table must not cut short.
 * @param {string} text
 */
export const whole = (text) => h("bdi", { class: "whole" }, text);

/** @param {string | null | undefined} rfc3339 */
export const time = (rfc3339) =>
  rfc3339 ? h("time", { datetime: rfc3339, title: rfc3339 }, instant(rfc3339)) : none();

/** @param {string | null | undefined} date */
export const day = (date) => (date ? h("time", {}, date) : none());

/**
 * @param {Child} label
 * @param {string} page
 * @param {Query} query
 * @param {Attributes} attributes
 */
export const link = (label, page, query = {}, attributes = {}) =>
  h("a", { href: href(page, query), ...attributes }, label);

/**
 * @param {Child} label
 * @param {() => unknown} onclick
 * @param {Attributes} attributes
 */
export const button = (label, onclick, attributes = {}) =>
  h("button", { type: "button", onclick, ...attributes }, label);

/** @param {Child[]} children */
export const actions = (...children) => h("div", { class: "actions" }, ...children);

/** @param {Child[]} children */
export const columns = (...children) => h("div", { class: "columns" }, ...children);

/**
 * @param {Child} title
 * @param {Child} lead
 * @param {Child[]} controls
 */
export const heading = (title, lead, ...controls) =>
  h("header", { class: "heading" }, h("div", {}, h("h1", {}, title), h("p", {}, lead)), actions(...controls));

/**
 * @param {{ title: Child, hint?: Child, controls?: Child }} head
 * @param {Child[]} body
 */
export const card = ({ title, hint, controls }, ...body) =>
  h(
    "section",
    { class: "card" },
    h("header", {}, h("div", {}, h("h2", {}, title), hint && h("p", {}, hint)), controls && actions(controls)),
    ...body,
  );

/** @param {[string, Child][]} pairs Those with no value are left out. */
export const facts = (pairs) =>
  h(
    "dl",
    { class: "facts" },
    pairs.filter(([, value]) => value).map(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]),
  );

/** @param {({ label: string, value: string, note?: Child, to?: string, tone?: string | false } | false)[]} figures */
export const stats = (figures) =>
  h(
    "div",
    { class: "stats" },
    figures
      .filter((figure) => figure !== false)
      .map(({ label, value, note, to, tone }) =>
        h(
          to ? "a" : "div",
          { class: "stat", href: to, ...(tone && toned(tone)) },
          h("span", {}, label),
          h("strong", {}, value),
          h("small", {}, note),
        ),
      ),
  );

/** @param {{ sku_id?: string | null, asn_id?: string | null, plant_id?: string | null, device_id?: string | null }} about */
export function subject({ sku_id, asn_id, plant_id, device_id }) {
  const [first, second] = plant_id || device_id ? [plant_id, device_id] : [sku_id, asn_id];
  return h("span", {}, id(first), muted(" / "), id(second));
}

/** @param {string} path On a grid of 20. */
export const icon = (path) =>
  svg("svg", { class: "icon", viewBox: "0 0 20 20", "aria-hidden": "true" }, svg("path", { d: path }));

/** @param {string} text */
export const raw = (text) => h("pre", { class: "raw", tabindex: 0 }, text);

/**
 * A record as it was sent, under its file's header if it has one.
 * @param {{ raw?: string | null, raw_columns?: string[] | null }} record
 */
export function rawRecord({ raw: text, raw_columns }) {
  if (!text || !raw_columns) return text ? raw(text) : null;
  const delimiter = ["\t", ";", "|"].find((mark) => text.split(mark).length >= raw_columns.length) ?? ",";
  return raw(`${raw_columns.join(delimiter)}\n${text}`);
}

/**
 * What a report's status means for the ledger. A report that is `RESOLVED` is the one that is booked.
 * @param {Api<"ResolveStatus">} status
 */
export const standingBadge = (status, isCancellation = false) =>
  badge(
    isCancellation && status === "RESOLVED" ? "In effect" : (STANDINGS[status] ?? words(status)),
    statusTone(status),
  );

/**
 * A line's ids, which lead to its history for a token that may read that.
 * @param {{ sku_id: string, asn_id: string }} line
 * @param {Attributes} attributes
 */
export const lineLink = ({ sku_id, asn_id }, attributes = {}) =>
  may("analyst", "auditor")
    ? link(subject({ sku_id, asn_id }), "line", { sku_id, asn_id }, attributes)
    : subject({ sku_id, asn_id });
