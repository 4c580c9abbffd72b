// The register of files, the feeds that are expected, and one file's rows.

import { get, post } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { SECOND, counted, number, span, sum, words } from "../lib/format.js";
import { go, only } from "../lib/route.js";
import { may, session } from "../lib/session.js";
import {
  badge,
  card,
  day,
  facts,
  heading,
  id,
  lineLink,
  link,
  muted,
  none,
  reasonLabel,
  stats,
  statusBadge,
  time,
  whole,
} from "../parts/basics.js";
import { csvButton, fileButton } from "../parts/download.js";
import { filterBar, form } from "../parts/forms.js";
import { badFilter, empty, later, notice, task } from "../parts/states.js";
import { OPENS, pagedTable, table } from "../parts/table.js";

/** @import { Params } from "../lib/route.js" */
/** @typedef {Api<"Upload">} Upload */

const OUTCOMES = /** @type {const} */ (["resolved", "collapsed", "duplicate", "dead_lettered"]);

/** @param {Api<"Counts">} counts */
export const countFigures = (counts) =>
  stats([
    ...OUTCOMES.map((name) => ({
      label: words(name),
      value: number(counts[name]),
      tone: name === "dead_lettered" && counts[name] > 0 && "amber",
    })),
    { label: "Skipped", value: number(counts.skipped) },
  ]);

/** @param {Upload} upload */
function state({ complete, sent_again }) {
  if (complete) return badge("Complete", "green");
  return sent_again ? badge("Sent again", "slate") : badge("Unfinished", "amber");
}

/** @param {Upload} upload */
const nameOf = ({ name, upload_id }) => (name ? id(name) : `Upload ${upload_id}`);

/** @param {Api<"FeedStatus">[]} feeds */
function expectedFeeds(feeds) {
  const expected = feeds.filter((it) => it.expected_every_s).sort((one, other) => +other.silent - +one.silent);
  return (
    expected.length > 0 &&
    card(
      { title: "Expected feeds" },
      table(expected, [
        ["State", (it) => (it.silent ? badge("Silent", "rose") : badge("Not overdue", "green")), "tight"],
        ["Feed", (it) => link(id(it.feed), "uploads", { feed: it.feed }, OPENS), "wide"],
        ["Expected every", (it) => span((it.expected_every_s ?? 0) * SECOND), "tight"],
        ["Last sent, UTC", (it) => (it.last_received_at ? time(it.last_received_at) : "Never"), "tight"],
      ]),
    )
  );
}

/** @param {Params} params */
export async function uploadsPage(params) {
  const { items: feeds } = await get("/v1/feeds", { limit: 5000 });
  const list = pagedTable(
    (cursor) => get("/v1/uploads", { ...params, cursor }),
    [
      [
        "File",
        (it) => [link(nameOf(it), "uploaded", { id: it.upload_id }, OPENS), h("small", {}, it.sha256.slice(0, 12))],
        "wide",
      ],
      ["State", state, "tight"],
      ["Sender", (it) => id(it.sender)],
      ["Feed", (it) => id(it.feed)],
      ["Records", (it) => number(it.counts.received), "number"],
      ["Dead-lettered", (it) => number(it.counts.dead_lettered), "number"],
      ["Skipped", (it) => number(it.counts.skipped), "number"],
      ["Received, UTC", (it) => time(it.received_at), "tight"],
    ],
    empty(
      "No uploads",
      Object.keys(params).length ? "None fits these filters." : "Each file that is sent is listed here.",
    ),
  );
  const send = may("ingest") && link("Send a file", "upload", {}, { class: "button primary", "data-key": "n" });
  return [
    heading(
      "Uploads",
      "Every file that came, and the feeds that did not.",
      csvButton("uploads", "/v1/uploads", params),
      send,
    ),
    expectedFeeds(feeds),
    filterBar("uploads", params, [
      { name: "feed", label: "Feed", options: [["", "Any"], ...feeds.map((it) => [it.feed])] },
      { name: "sender", label: "Sender" },
      { name: "sha256", label: "SHA-256" },
      {
        name: "complete",
        label: "State",
        options: [
          ["", "Any"],
          ["true", "Complete"],
          ["false", "Unfinished"],
        ],
      },
    ]),
    await list.then((rows) => card({ title: "Newest first" }, rows), badFilter),
  ];
}

/** @param {Api<"UploadRow">} row */
function finding({ failure_reason, detail, dlq_id }) {
  if (!failure_reason) return none();
  const reason = reasonLabel(failure_reason);
  return [dlq_id ? link(reason, "dispute", { id: dlq_id }) : reason, h("small", {}, detail)];
}

/**
 * @param {Upload} upload
 * @param {Params} params
 */
async function rowsCard({ upload_id, stream }, params) {
  const statuses = OUTCOMES.map((name) => [name.toUpperCase(), words(name)]);
  const rows = await pagedTable(
    (cursor) => get("/v1/uploads/{id}/rows", { id: upload_id, ...only(params, ["resolve_status"]), cursor }),
    [
      ["Row", (it) => (it.line ? String(it.line) : none()), "number"],
      ["Outcome", (it) => statusBadge(it.resolve_status), "tight"],
      ["Line", ({ sku_id, asn_id }) => (sku_id && asn_id ? lineLink({ sku_id, asn_id }) : none())],
      ["Fiscal day", (it) => day(it.fiscal_day), "tight"],
      ["Why it waited", finding],
      ["As it was sent", (it) => whole(it.raw.slice(0, 300)), "wide"],
    ],
    empty("No such rows", stream === "telemetry" && "Of readings, only the dead letters are listed."),
  );
  return card(
    { title: "Rows", hint: "Their outcomes on arrival. A line's page has what became of them since." },
    filterBar("uploaded", params, [{ name: "resolve_status", label: "Outcome", options: [["", "Any"], ...statuses] }], {
      keep: { id: upload_id },
    }),
    rows,
  );
}

/** @param {Upload} upload */
function skippedRows({ batches }) {
  let at = 0;
  /**
   * Goes on into the next batch where one ends.
   * @param {string} [cursor]
   * @returns {Promise<Answer<"/v1/batches/{id}/skipped", "get">>}
   */
  const load = async (cursor) => {
    const page = await get("/v1/batches/{id}/skipped", { id: batches[at], cursor });
    if (page.has_more || at === batches.length - 1) return page;
    at += 1;
    return page.items.length ? { ...page, has_more: true } : load();
  };
  return pagedTable(
    load,
    [
      ["Row", (it) => String(it.line ?? it.index + 1), "number"],
      ["Cause", (it) => it.cause],
      ["As it was sent", (it) => whole(it.raw.slice(0, 300)), "wide"],
    ],
    none(),
  );
}

/**
 * After a change to the feed's `skip_when`: shows what the rows that it no longer skips would give, then sends them.
 * @param {Upload} upload
 * @param {boolean} maySend
 */
function skippedCard(upload, maySend) {
  const place = h("div", { class: "later" });
  /** @param {boolean} dry_run */
  const takeIn = async (dry_run) => {
    const answers = [];
    for (const id of upload.batches) answers.push(await post("/v1/batches/{id}/skipped", undefined, { id, dry_run }));
    return answers.map((answer) => answer.counts);
  };
  const tryIt = async () => {
    const all = await takeIn(true);
    const names = /** @type {const} */ (["received", "skipped", ...OUTCOMES]);
    const counts = /** @type {Api<"Counts">} */ (
      Object.fromEntries(names.map((name) => [name, sum(all.map((it) => it[name]))]))
    );
    const act = () => takeIn(false).then(() => go("uploads", { feed: upload.feed }));
    fill(
      place,
      counts.received
        ? [countFigures(counts), form({ submit: `Take in ${counted(counts.received, "row")}`, act })]
        : muted("The feed still skips them all."),
    );
  };
  const controls = maySend && upload.feed && task("Try them under today's feed", tryIt);
  return card(
    { title: "Skipped rows", controls },
    place,
    later(() => skippedRows(upload)),
  );
}

/** @param {Params} params */
export async function uploadedPage(params) {
  const upload = await get("/v1/uploads/{id}", { id: params.id });
  const { upload_id, sender, feed, sha256, counts, batches, complete, sent_again, has_document } = upload;
  const isSender = may("ingest") && session.caller?.sub === sender;
  const seesText = isSender || (may("analyst", "auditor") && !session.caller?.entities);
  const again = sent_again && link("The later upload", "uploaded", { id: sent_again }, { class: "button" });
  return [
    heading(
      [nameOf(upload), " ", state(upload)],
      `${counted(counts.received, `${upload.stream} record`)} in ${counted(batches.length, "batch", "batches")}.`,
      seesText &&
        has_document &&
        fileButton(upload.name ?? `upload-${upload_id}`, "/v1/batches/{id}/document", { id: upload_id }),
      link("All uploads", "uploads", {}, { class: "button quiet", "data-key": "u" }),
    ),
    !complete &&
      (again
        ? notice("slate", "This sending broke off", "The same file came whole later.", again)
        : notice(
            "amber",
            "Not all of the file has come",
            "If it is not still being sent, send it again. What is stored counts as duplicates.",
          )),
    countFigures(counts),
    card(
      { title: "About" },
      facts([
        ["Upload", upload_id],
        ["Sender", id(sender)],
        ["Feed", feed && id(feed)],
        ["Received", [time(upload.received_at), muted(" UTC")]],
        ["SHA-256", id(sha256)],
      ]),
    ),
    may("analyst", "auditor") && later(() => rowsCard(upload, params)),
    seesText && counts.skipped > 0 && skippedCard(upload, may("ingest")),
  ];
}
