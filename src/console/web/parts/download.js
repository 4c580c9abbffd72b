import { send } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { task } from "./states.js";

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
 * Downloads all of a list. A plain link could not carry the token.
 * @param {string} name
 * @param {PathWith<"get">} path
 * @param {import("../lib/route.js").Query} query
 */
export const csvButton = (name, path, query) =>
  task("Download CSV", async () => {
    const response = await send("GET", path, { query, headers: { accept: "text/csv" } });
    save(`${name}.csv`, await response.blob());
  });

/**
 * @param {string} name
 * @param {unknown} value
 */
export const saveJson = (name, value) =>
  save(`${name}.json`, new Blob([JSON.stringify(value, null, 2), "\n"], { type: "application/json" }));
