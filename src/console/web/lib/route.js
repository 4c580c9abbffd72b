// A page and its filters live in the fragment, so every view is a link and no id reaches a proxy's log.

/** @typedef {Record<string, string | number | boolean | null | undefined>} Query */
/** @typedef {Record<string, string>} Params */

/** @param {Query} query */
export function queryString(query) {
  const given = Object.entries(query).filter(([, value]) => (value ?? "") !== "");
  const text = new URLSearchParams(given.map(([name, value]) => [name, String(value)])).toString();
  return text && `?${text}`;
}

/**
 * @param {string} page
 * @param {Query} query
 */
export const href = (page, query = {}) => `#/${page}${queryString(query)}`;

/** @param {string} fragment */
export function parseRoute(fragment) {
  const [, page = "", query = ""] = /^#\/([^?]*)(.*)$/s.exec(fragment) ?? [];
  return { page, params: Object.fromEntries(new URLSearchParams(query)) };
}

/**
 * @param {Params} params
 * @param {string[]} names
 * @returns {Params}
 */
export const only = (params, names) =>
  Object.fromEntries(Object.entries(params).filter(([name]) => names.includes(name)));

/** Draws the present page again from fresh data. */
export function refresh() {
  dispatchEvent(new HashChangeEvent("hashchange"));
}

/**
 * @param {string} page
 * @param {Query} query
 */
export function go(page, query = {}) {
  if (location.hash === href(page, query)) refresh();
  else location.hash = href(page, query);
}
