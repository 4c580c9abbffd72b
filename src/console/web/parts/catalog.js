// The product catalog: search it, upload a file, or edit one product. Every change is previewed first.

import { get, post, send } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { counted, number } from "../lib/format.js";
import { may, session } from "../lib/session.js";
import { actions, button, card, id, link, muted, none } from "./basics.js";
import { closeDialogs, openDialog } from "./dialog.js";
import { csvButton } from "./download.js";
import { checkbox, field, form, input } from "./forms.js";
import { empty, later, notice } from "./states.js";
import { OPENS, pagedTable, table } from "./table.js";

/** @import { Params } from "../lib/route.js" */
/** @typedef {Api<"Product">} Product */
/** @typedef {Api<"ProductsLoaded">} Loaded */
/** @typedef {(query: { dry_run?: boolean }) => Promise<Loaded>} Change */

/** @param {Product} product */
const unitsOf = ({ units, uom }) =>
  Object.entries(units).map(([unit, factor]) => h("div", {}, "1 ", id(unit), ` = ${number(factor)} `, id(uom)));

/** @param {Product} product */
const aliasesOf = ({ aliases }) =>
  Object.entries(aliases).flatMap(([node, ids]) => ids.map((alias) => h("div", {}, muted(id(node), " "), id(alias))));

/** @param {Product | null | undefined} product */
const summary = (product) =>
  product ? [h("div", {}, id(product.uom)), ...unitsOf(product), ...aliasesOf(product)] : none();

/** @param {Loaded} loaded */
const inWords = ({ added, changed, removed, unchanged }) =>
  `${number(added)} added, ${number(changed)} changed, ${number(removed)} removed, ${number(unchanged)} as they were.`;

/**
 * @param {Change} change
 * @param {(loaded: Loaded) => void} done
 */
async function confirm(change, done) {
  const preview = await change({ dry_run: true });
  const { examples, unknown_nodes, ignored_columns } = preview;
  /** @param {string[]} names */
  const listed = (names) => names.flatMap((name, at) => [at > 0 && ", ", id(name)]);
  const effects = [
    h("p", {}, inWords(preview)),
    unknown_nodes.length > 0 && notice("amber", "These nodes are not in the policy", listed(unknown_nodes)),
    ignored_columns.length > 0 && notice("amber", "These columns are not read", listed(ignored_columns)),
    examples.length > 0 &&
      table(
        examples,
        [
          ["Product", (it) => id((it.after ?? it.before)?.sku_id)],
          ["Now", (it) => summary(it.before)],
          ["Afterwards", (it) => summary(it.after)],
        ],
        "scrolls",
      ),
  ];
  const act = async () => {
    const loaded = await change({});
    closeDialogs();
    done(loaded);
  };
  closeDialogs();
  if (examples.length) openDialog("Change the catalog", form({ submit: "Save to the catalog", act }, effects));
  else openDialog("Nothing would change", effects);
}

/** @param {(loaded: Loaded) => void} done */
function openUpload(done) {
  const chooser = h("input", { type: "file", required: true, accept: ".csv,.tsv,.txt,.json" });
  const act = async () => {
    const body = await /** @type {FileList} */ (chooser.files)[0].arrayBuffer().then((bytes) => new Blob([bytes]));
    const headers = { "content-type": `text/csv; charset=${await charsetOf(body)}` };
    await confirm(async (query) => (await send("POST", "/v1/products", { query, body, headers })).json(), done);
  };
  const example = "sku_id,uom,units.CS,aliases.memphis\nBOLT,EA,12,M-77";
  const advice = "CSV or JSON, up to 200,000 rows. A table adds its units and aliases to those that a product has.";
  openDialog(
    "Upload products",
    form({ submit: "Preview", act }, h("p", {}, advice), h("pre", { class: "raw" }, example), field("File", chooser)),
  );
}

/**
 * Excel saves CSV in the system's code page. A byte order mark overrules either answer, and the preview shows the text.
 * @param {Blob} file
 */
async function charsetOf(file) {
  try {
    new TextDecoder("utf-8", { fatal: true }).decode(await file.arrayBuffer());
    return "utf-8";
  } catch {
    return "windows-1252";
  }
}

/**
 * @param {string} text
 * @param {string} example
 */
const pairsIn = (text, example) =>
  text
    .split("\n")
    .filter((line) => line.trim())
    .map((line) => {
      const at = line.indexOf("=");
      if (at < 0) throw new Error(`Write "${line.trim()}" as in "${example}".`);
      return [line.slice(0, at).trim(), line.slice(at + 1).trim()];
    });

/**
 * @param {Product | null} product
 * @param {(loaded: Loaded) => void} done
 */
function openEditor(product, done) {
  /**
   * @param {string} name
   * @param {string} placeholder
   * @param {string[][]} pairs
   */
  const lines = (name, placeholder, pairs) =>
    h("textarea", { name, rows: 3, placeholder }, pairs.map((pair) => pair.join(" = ")).join("\n"));
  const known = Object.entries(product?.aliases ?? {}).flatMap(([node, ids]) => ids.map((alias) => [node, alias]));
  /** @param {Params} values */
  const act = async ({ sku_id, uom, units, aliases, remove }) => {
    /** @type {Map<string, string[]>} */
    const byNode = new Map();
    for (const [node, alias] of pairsIn(aliases, "memphis = M-77"))
      byNode.set(node, [...(byNode.get(node) ?? []), alias]);
    const lists = { units: Object.fromEntries(pairsIn(units, "CS = 12")), aliases: Object.fromEntries(byNode) };
    const products = [{ sku_id: product?.sku_id ?? sku_id.trim(), uom, ...lists, remove: Boolean(remove) }];
    await confirm((query) => post("/v1/products", { products }, query), done);
  };
  openDialog(
    product ? "Edit the product" : "Add a product",
    form(
      { submit: "Preview", act },
      field("SKU", input({ name: "sku_id", value: product?.sku_id, readonly: Boolean(product), required: true })),
      field("Base unit", input({ name: "uom", value: product?.uom, placeholder: "EA" })),
      field("Other units, in base units", lines("units", "CS = 12", Object.entries(product?.units ?? {}))),
      field("Aliases, by node", lines("aliases", "memphis = M-77", known)),
      product && checkbox("remove", "Remove it from the catalog"),
    ),
  );
}

/** @returns {Promise<Node>} */
export async function catalogPanel() {
  const mayEdit = may("admin") && !session.caller?.entities;
  const [result, list] = [h("div", { class: "later" }), h("div", { class: "later" })];
  const [search] = input({ type: "search", name: "search" });
  /** @param {Loaded} loaded */
  const done = (loaded) => {
    const repair = may("analyst") && link("Preview the repair", "preview", { asked: "yes" }, { class: "button" });
    const text = `${inWords(loaded)} New reports use it at once, and stored ones after a repair.`;
    fill(result, notice("green", `The catalog holds ${counted(loaded.products, "product")}`, text, repair));
    show();
  };
  /** @param {Product} product */
  const name = (product) =>
    mayEdit
      ? button(id(product.sku_id), () => openEditor(product, done), { class: "link", ...OPENS })
      : id(product.sku_id);
  /** @param {string} sought */
  const products = (sought) =>
    pagedTable(
      (cursor) => get("/v1/products", { search: sought, cursor, limit: 25 }),
      [
        ["SKU", name],
        ["Base unit", (it) => id(it.uom)],
        ["Other units", unitsOf],
        ["Aliases", aliasesOf, "wide"],
      ],
      sought
        ? empty("No product matches", "The search looks in ids and aliases.")
        : empty("The catalog is empty", "It is needed where nodes count in other units, or have their own codes."),
    );
  const show = () =>
    fill(
      list,
      later(() => products(search.value)),
    );
  /** @param {Event} event */
  const onsubmit = (event) => {
    event.preventDefault();
    show();
  };
  show();
  const edits = mayEdit
    ? [button("Add a product", () => openEditor(null, done)), button("Upload products", () => openUpload(done))]
    : [];
  return card(
    {
      title: "Products",
      hint: "Each product's base unit, its other units, and the ids that nodes have for it.",
      controls: [...edits, csvButton("products", "/v1/products", {})],
    },
    result,
    h("form", { class: "filters", onsubmit }, field("SKU or alias", search), actions(h("button", {}, "Search"))),
    list,
  );
}
