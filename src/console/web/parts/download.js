import { send } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { typedFilters } from "./forms.js";
import { task } from "./states.js";

/** @import { Params } from "../lib/route.js" */

/**
 * @param {string} name
 * @param {Blob} content
 */
function save(name, content) {
  const url = URL.createObjectURL(content);
  h("a", { href: url, download: name }).click();
  URL.revokeObjectURL(url);
}

/**
 * Downloads all of a list, under the filters as they are typed. A plain link could not carry the token.
 * @param {string} name
 * @param {PathWith<"get">} path
 * @param {Params} params
 * @param {(filters: Params) => import("../lib/route.js").Query} asQuery For a page whose filters are not the API's.
 * @param {string} label Says so if the list has more than the page shows.
 */
export const csvButton = (name, path, params, asQuery = (filters) => filters, label = "Download CSV") =>
  task(label, async () => {
    const response = await send("GET", path, { query: asQuery(typedFilters(params)), headers: { accept: "text/csv" } });
    save(`${name}.csv`, await response.blob());
  });

/**
 * @param {string} name
 * @param {PathWith<"get">} path
 * @param {import("../lib/route.js").Query} query
 */
export const fileButton = (name, path, query) =>
  task("Download the file", async () => save(name, await (await send("GET", path, { query })).blob()));

/**
 * @param {string} name
 * @param {unknown} value
 */
export const saveJson = (name, value) =>
  save(`${name}.json`, new Blob([JSON.stringify(value, null, 2), "\n"], { type: "application/json" }));
