// The policy's settings as the OpenAPI document describes them, so that a new setting needs no new form.

import { jsonOf, send } from "./api.js";
import { words } from "./format.js";

/**
 * A JSON Schema, as far as the document uses it.
 * @typedef {object} Schema
 * @property {string} [$ref]
 * @property {string | string[]} [type]
 * @property {Schema[]} [oneOf]
 * @property {Schema[]} [allOf]
 * @property {Record<string, Schema>} [properties]
 * @property {string[]} [required]
 * @property {Schema | boolean} [additionalProperties]
 * @property {Schema} [items]
 * @property {string[]} [enum]
 * @property {string} [description]
 * @property {string} [format]
 * @property {number} [minimum]
 * @property {number} [maximum]
 * @property {unknown} [default]
 * @property {unknown} [example]
 */

/**
 * A setting in the terms of a form. `words` is a list of texts, and `named` has one `of` under each name.
 * @typedef {Omit<Schema, "type"> & { isOptional?: boolean, isRequired?: boolean, takesOne?: boolean } & (
 *   | { kind: "text" | "whole" | "decimal" | "switch" | "choice" | "words" }
 *   | { kind: "group", fields: Record<string, Setting> }
 *   | { kind: "named" | "list", of: Setting })} Setting
 */

/**
 * @param {Schema} schema
 * @param {Record<string, Schema>} all The document's named schemas.
 * @returns {Setting}
 */
export function settingOf({ $ref, oneOf, allOf, type, ...own }, all) {
  if ($ref) return { ...settingOf(all[$ref.split("/").at(-1) ?? ""], all), ...own };
  if (allOf) {
    const groups = allOf.map((part) => settingOf(part, all)).flatMap((it) => (it.kind === "group" ? [it.fields] : []));
    return { ...own, kind: "group", fields: Object.assign({}, ...groups) };
  }
  if (oneOf) {
    const forms = oneOf.filter((form) => form.type !== "null").map((form) => settingOf(form, all));
    const list = forms.find((form) => form.kind === "words");
    const text = forms.find((form) => form.kind === "text");
    const isOptional = forms.length < oneOf.length;
    return { ...(list ?? text ?? forms[0]), ...own, isOptional, takesOne: Boolean(list && text) };
  }
  const types = [type].flat();
  const common = { ...own, isOptional: types.includes("null") };
  if (own.enum) return { ...common, kind: "choice" };
  if (own.items) {
    const of = settingOf(own.items, all);
    return of.kind === "text" || of.kind === "choice" ? { ...common, kind: "words" } : { ...common, kind: "list", of };
  }
  if (typeof own.additionalProperties === "object") {
    return { ...common, kind: "named", of: settingOf(own.additionalProperties, all) };
  }
  if (own.properties) {
    const fields = Object.entries(own.properties).map(([name, field]) => [
      name,
      { ...settingOf(field, all), isRequired: own.required?.includes(name) },
    ]);
    return { ...common, kind: "group", fields: Object.fromEntries(fields) };
  }
  if (types.includes("boolean")) return { ...common, kind: "switch" };
  if (types.includes("integer")) return { ...common, kind: "whole" };
  if (types.includes("number")) return { ...common, kind: "decimal" };
  if (types.includes("string")) return { ...common, kind: "text" };
  throw new Error(`no form fits this setting: ${JSON.stringify(own)}`);
}

/** The policy's sections, by name. */
export async function policySections() {
  const { schemas } = (await jsonOf(await send("GET", "/openapi.json"))).components;
  const policy = settingOf(schemas.Policy, schemas);
  return policy.kind === "group" ? policy.fields : {};
}

/** @param {string} name Such as `posting_lag_s`. */
export const labelOf = (name) =>
  words(name)
    .replace(/ s$/, ", seconds")
    .replace(/ pct$/, ", %")
    .replace(/\b(edi|epcis)\b/i, (name) => name.toUpperCase());

/**
 * Every setting that differs between two values, by its path.
 * @param {unknown} before
 * @param {unknown} after
 * @param {string[]} path
 * @returns {{ path: string[], before: unknown, after: unknown }[]}
 */
export function differences(before, after, path = []) {
  if (JSON.stringify(before) === JSON.stringify(after)) return [];
  if (![before, after].every((value) => value === undefined || isRecord(value))) return [{ path, before, after }];
  const [old, now] = [before, after].map((value) => new Map(Object.entries(value ?? {})));
  const names = [...new Set([...old.keys(), ...now.keys()])];
  if (!names.length) return [{ path, before, after }];
  return names.flatMap((name) => differences(old.get(name), now.get(name), [...path, name]));
}

/**
 * @param {unknown} value
 * @returns {value is Record<string, unknown>}
 */
export const isRecord = (value) => typeof value === "object" && value !== null && !Array.isArray(value);

/**
 * A setting's value on one line.
 * @param {unknown} value
 * @returns {string}
 */
export function inShort(value) {
  if (typeof value === "boolean") return value ? "yes" : "no";
  if (Array.isArray(value))
    return (
      value.map((item) => (isRecord(item) ? Object.values(item).map(inShort).join(" ") : inShort(item))).join(", ") ||
      "none"
    );
  if (!isRecord(value)) return String(value ?? "");
  const parts = Object.entries(value).map(([name, part]) =>
    isRecord(part) ? `${name} (${inShort(part)})` : `${name}: ${inShort(part)}`,
  );
  return parts.join("; ") || "defaults";
}
