// Applying what a cause proposes: a node's lag, case sizes, product ids or codes. The repair's preview comes next.

import { get, post, readPolicy, writePolicy } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { HOUR, SECOND, counted, number, span } from "../lib/format.js";
import { go, refresh } from "../lib/route.js";
import { may } from "../lib/session.js";
import { id, link, muted } from "./basics.js";
import { closeDialogs, openDialog } from "./dialog.js";
import { checkbox, field, form, input, select } from "./forms.js";
import { askAnAdmin } from "./request.js";
import { task, toast } from "./states.js";
import { table } from "./table.js";
import { reloadIfStale } from "./zone.js";

/** @import { Attributes, Child } from "../lib/dom.js" */
/** @import { Params } from "../lib/route.js" */
/** @typedef {Api<"CauseProposal">} Proposal */
/** @typedef {{ fields: Child[], save: (values: Params) => Promise<Child> }} Editor `save` says what it stored. */

/** A page's summary reads a small sample. Before anything is saved, the largest one finds the rarer products too. */
export const FULL_SAMPLE = 50_000;
const MOST_ROWS = 200;

/**
 * @param {Proposal} proposal
 * @returns {Promise<Editor>}
 */
async function lagEditor({ node, posting_lag_s }) {
  const { policy, etag } = await readPolicy();
  const now = policy.nodes[node].posting_lag_s;
  const hours = Number((((posting_lag_s ?? 0) * SECOND) / HOUR).toFixed(4));
  return {
    fields: [
      h(
        "p",
        {},
        now ? `The policy allows it ${span(now * SECOND)}. ` : "The policy allows it no lag. ",
        "A report that comes within the lag and has the same total confirms the booking, which keeps its day.",
      ),
      field(
        "Posting lag in hours",
        input({ name: "hours", type: "number", min: 0, step: "any", required: true, value: hours }),
      ),
    ],
    async save({ hours }) {
      const lag = Math.round((Number(hours) * HOUR) / SECOND);
      const nodes = { ...policy.nodes, [node]: { ...policy.nodes[node], posting_lag_s: lag } };
      await writePolicy({ etag, policy: { ...policy, nodes } });
      return [id(node), ` may now post up to ${span(lag * SECOND)} later.`];
    },
  };
}

/** @param {Api<"ProposedProduct">[]} products */
function productTable(products) {
  /** @param {Api<"ProposedProduct">} product */
  const change = ({ uom, units, aliases }) => [
    Object.entries(units ?? {}).flatMap(([unit, size]) => [
      "1 ",
      id(unit),
      ` = ${number(size)} `,
      uom ? id(uom) : "of its base unit",
    ]),
    Object.entries(aliases ?? {}).flatMap(([node, ids]) => [id(node), " calls it ", ...ids.map(id)]),
  ];
  return [
    table(
      products.slice(0, MOST_ROWS),
      [
        ["Product", (product) => id(product.sku_id)],
        ["For the catalog", change],
      ],
      "scrolls",
    ),
    products.length > MOST_ROWS && muted(`The first ${MOST_ROWS} of ${number(products.length)}`),
  ];
}

/**
 * @param {Proposal} proposal
 * @returns {Promise<Editor>}
 */
async function productEditor({ kind, products, unsure_products: unsure }) {
  return {
    fields: [
      // These need a decision, so they stand above the list that may fill the dialog.
      unsure.length > 0 && [
        h(
          "p",
          {},
          `For ${counted(unsure.length, "product")} there is one delivery, which may be a miscount or chance:`,
        ),
        ...productTable(unsure),
        checkbox("unsure", "I have checked these; add them too"),
        kind === "aliases" && muted("An id that is right and is not added goes on being booked twice."),
      ],
      products.length > 0 && [
        h("p", {}, `For ${counted(products.length, "product")}, two or more deliveries agree:`),
        ...productTable(products),
      ],
    ],
    async save(values) {
      const chosen = values.unsure ? [...products, ...unsure] : products;
      if (!chosen.length) throw new Error("No product is chosen.");
      await post("/v1/products", { products: chosen }, { merge: true });
      return `The catalog has this for ${counted(chosen.length, "product")} now.`;
    },
  };
}

const TREATMENTS = [
  ["", "Leave waiting"],
  ["map", "Stands for"],
  ["negate", "Reverses"],
  ["skip", "Is no movement"],
];

/**
 * @param {Api<"Feed">} feed It is changed in place.
 * @param {Api<"UnlistedCode">} unlisted
 * @param {string} treatment
 * @param {string} value
 */
function treatCode(feed, { field, code }, treatment, value) {
  if (treatment !== "skip") {
    if (!value) throw new Error(`Say what the code ${code} stands for.`);
    feed.values = { ...feed.values, [field]: { ...feed.values?.[field], [code]: value } };
  }
  if (treatment === "map") return;
  const [column] = [feed.columns?.[field] ?? field].flat();
  const rule = treatment === "skip" ? "skip_when" : "negate_when";
  feed[rule] = { ...feed[rule], [column]: [...(feed[rule]?.[column] ?? []), code] };
}

/**
 * @param {Proposal} proposal
 * @returns {Promise<Editor>}
 */
async function codeEditor({ codes }) {
  const { policy, etag } = await readPolicy();
  const rows = codes.slice(0, MOST_ROWS).map((unlisted, at) => ({ ...unlisted, at }));
  return {
    fields: [
      table(
        rows,
        [
          ["Code", ({ field, code }) => [id(code), h("small", {}, field)]],
          ["Reports", ({ count }) => number(count), "number"],
          [
            "What it does",
            ({ at, code, fits }) =>
              select({ name: `treatment-${at}`, "aria-label": `What ${code} does` }, TREATMENTS, fits ? "map" : ""),
          ],
          [
            "Value",
            ({ at, code, fits }) => input({ name: `value-${at}`, "aria-label": `Value of ${code}`, value: fits ?? "" }),
          ],
        ],
        "scrolls",
      ),
      h("p", {}, "Once a feed lists values for a field, a row with any other value there waits."),
    ],
    async save(values) {
      const chosen = rows.filter(({ at }) => values[`treatment-${at}`]);
      if (!chosen.length) throw new Error("Every code is left waiting.");
      const feeds = structuredClone(policy.feeds);
      for (const row of chosen) {
        treatCode(feeds[row.feed], row, values[`treatment-${row.at}`], values[`value-${row.at}`].trim());
      }
      await writePolicy({ etag, policy: { ...policy, feeds } });
      return ["The feed ", id(chosen[0].feed), ` knows ${counted(chosen.length, "more code")} now.`];
    },
  };
}

const KINDS = {
  posting_lag: { title: "Allow the lag", ask: "Ask an admin to allow the lag", editor: lagEditor },
  case_sizes: { title: "Add the case sizes", ask: "Ask an admin to add the case sizes", editor: productEditor },
  aliases: { title: "Add the product ids", ask: "Ask an admin to add the product ids", editor: productEditor },
  codes: { title: "Map the codes", ask: "Ask an admin to map the codes", editor: codeEditor },
};

/** @param {Proposal} proposal */
const subjectOf = ({ kind, node, codes, products, unsure_products }) =>
  JSON.stringify([kind, node, codes[0]?.feed, Object.keys([...products, ...unsure_products][0]?.units ?? {})]);

/** @param {Proposal} shown */
async function openChange(shown) {
  const { causes } = await get("/v1/dlq/summary", { node: shown.node, sample: FULL_SAMPLE });
  const { diagnosis, proposal } = causes.find((it) => it.proposal && subjectOf(it.proposal) === subjectOf(shown)) ?? {};
  if (!proposal || proposal.is_applied) {
    toast("The data no longer calls for this change.");
    return refresh();
  }
  const { title, editor } = KINDS[proposal.kind];
  const { fields, save } = await editor(proposal);
  /** @param {Params} values */
  const act = async (values) => {
    const saved = await save(values);
    closeDialogs();
    toast(saved);
    go("preview", { source_node: proposal.node });
  };
  const reach = h("p", {}, "It applies to new reports at once. Stored reports stay as they are until a repair.");
  const behaviour = { submit: "Save and preview the repair", act, remedy: reloadIfStale };
  openDialog(title, form(behaviour, h("p", {}, `${diagnosis}.`), ...fields, reach));
}

/**
 * @param {string} diagnosis
 * @param {Proposal} proposal
 */
async function openRequest(diagnosis, { kind }) {
  const { title } = KINDS[kind];
  const request =
    `dateline finds that ${diagnosis}.\n\nPlease sign in with the roles admin and analyst, and choose "${title}" ` +
    `at ${location.origin}/console#/overview`;
  askAnAdmin(request);
}

/**
 * The next step that a proposal calls for. Whoever sees a summary is an analyst or an auditor.
 * @param {string} diagnosis
 * @param {Proposal} proposal
 * @param {Attributes} style
 */
export function proposalStep(diagnosis, proposal, style) {
  if (!may("analyst")) return null;
  if (proposal.is_applied) return link("Preview the repair", "preview", { source_node: proposal.node }, style);
  const { title, ask } = KINDS[proposal.kind];
  return may("admin")
    ? task(title, () => openChange(proposal), style)
    : task(ask, () => openRequest(diagnosis, proposal), style);
}
