// Sends one file: see how it would be read, map it, try it, send it.

import { get, jsonOf, readPolicy, send, writePolicy } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { counted, words } from "../lib/format.js";
import { may } from "../lib/session.js";
import { card, heading, id, link, muted, none, reasonLabel, statusBadge, time } from "../parts/basics.js";
import { field, form, input, select } from "../parts/forms.js";
import { mapping } from "../parts/mapping.js";
import { failure, loading, notice, task } from "../parts/states.js";
import { table } from "../parts/table.js";
import { countFigures } from "./uploads.js";

/** @typedef {Api<"FilePreview">} Preview */
/** @typedef {Api<"BatchAnswer">} Outcome */

const MAX_BYTES = 32 * 2 ** 20;
const HELD_SHOWN = 20;
const CHARSETS = ["utf-8", "windows-1252", "windows-1250", "utf-16le", "shift_jis", "gb18030"];

/** One file on its way in, and how it is to be read. */
class Sending {
  /** The saved feed that it starts from, if any. */
  feedName = "";
  /** @type {Partial<Api<"Feed">> | null} The mapping, while it differs from what is saved. */
  draft = null;
  stream = "";
  charset = "";

  /**
   * @param {File} file
   * @param {Blob} content The file's bytes as they were when it was chosen.
   */
  constructor(file, content) {
    this.name = file.name;
    this.content = content;
  }

  /**
   * @param {string} path
   * @param {string} mediaType
   * @param {import("../lib/route.js").Query} query
   * @param {Record<string, string>} more
   */
  async post(path, mediaType, query, more = {}) {
    const headers = {
      "content-type": mediaType + (this.charset && `; charset=${this.charset}`),
      ...(/\.gz$/i.test(this.name) && { "content-encoding": "gzip" }),
      ...more,
    };
    const feed = this.draft ? { draft_feed: JSON.stringify(this.draft) } : { feed: this.feedName };
    return jsonOf(await send("POST", path, { query: { ...query, ...feed }, body: this.content, headers }));
  }

  /** @returns {Promise<Preview>} */
  preview() {
    return this.post("/v1/layouts/preview", "application/octet-stream", { stream: this.stream });
  }

  /**
   * With one `key`, pressing Send again after a lost answer stores nothing twice.
   * @param {Preview} preview
   * @param {string} [key] Without it, a dry run.
   * @returns {Promise<Outcome>}
   */
  batch({ stream, media_type }, key) {
    const query = { file_name: [...this.name].slice(-64).join(""), dry_run: !key };
    return this.post(`/v1/${stream}/batches`, media_type, query, key ? { "idempotency-key": key } : {});
  }
}

/** @param {Preview} preview */
function firstRows({ rows, fields, refusal }) {
  if (refusal) return notice("amber", "The file cannot be read this way", refusal);
  const names = [...new Set([...fields, ...rows.flatMap((row) => Object.keys(row.values))])];
  /** @type {import("../parts/table.js").Column<Api<"PreviewRow">>[]} */
  const values = names
    .filter((name) => rows.some((row) => Object.hasOwn(row.values, name)))
    .map((name) => [id(name), (row) => id(Object.hasOwn(row.values, name) ? row.values[name] : null)]);
  /** @type {import("../parts/table.js").Column<Api<"PreviewRow">>} */
  const note = ["Note", (row) => (row.skipped ? muted(`Skipped: ${row.skipped}`) : row.flaw), "wide"];
  // The note comes first, since a wide file's last columns are out of view.
  const notes = rows.some((row) => row.skipped || row.flaw) ? [note] : [];
  return table(rows, [["Row", (row) => String(row.line ?? row.index + 1), "number"], ...notes, ...values], "scrolls");
}

/**
 * The first rows with the instant and day that they get, and then the first of those that wait.
 * @param {Outcome} outcome
 * @param {Preview} preview
 */
function outcomeView({ counts, results }, { rows }) {
  const lines = new Map(rows.map((row) => [row.index, row.line ?? row.index + 1]));
  const held = results.filter((it) => it.failure_reason && !lines.has(it.index)).slice(0, HELD_SHOWN);
  const shown = [...results.filter((it) => lines.has(it.index)), ...held];
  return [
    countFigures(counts),
    shown.length > 0 &&
      table(shown, [
        ["Row", (it) => String(lines.get(it.index) ?? it.line ?? it.index + 1), "number"],
        ["Outcome", (it) => statusBadge(it.resolve_status), "tight"],
        ["Time, UTC", (it) => (it.precision ? muted("A date alone") : time(it.event_ts ?? it.utc_ts)), "tight"],
        ["Fiscal day", (it) => it.fiscal_day ?? none(), "tight"],
        [
          "Why it waits",
          (it) => it.failure_reason && [reasonLabel(it.failure_reason), h("small", {}, it.detail)],
          "wide",
        ],
      ]),
  ];
}

/**
 * @param {Sending} sending
 * @param {() => unknown} saved
 */
function saveForm(sending, saved) {
  /** @param {import("../lib/route.js").Params} values */
  const act = async ({ name }) => {
    const { policy, etag } = await readPolicy();
    if (name !== sending.feedName && Object.hasOwn(policy.feeds, name)) {
      throw new Error("A feed of that name exists. Give another name, or choose that feed above to change it.");
    }
    await writePolicy({
      policy: { ...policy, feeds: { ...policy.feeds, [name]: /** @type {Api<"Feed">} */ (sending.draft) } },
      etag,
    });
    Object.assign(sending, { feedName: name, draft: null });
    await saved();
  };
  return form(
    { submit: "Save the feed", act },
    field("Name of the feed", input({ name: "name", required: true, value: sending.feedName })),
    sending.feedName && muted("Under the same name, it changes how every later file of this feed is read."),
  );
}

/**
 * @param {Sending} sending
 * @param {Preview} preview
 * @param {() => unknown} redraw
 * @param {(outcome: Outcome) => void} sent
 */
function trial(sending, preview, redraw, sent) {
  const place = h("div", { class: "later" });
  const key = crypto.getRandomValues(new Uint32Array(4)).join("-");
  const act = async () => sent(await sending.batch(preview, key));
  const run = async () => {
    fill(place, loading());
    const outcome = await sending.batch(preview).catch((error) => fill(place, failure(error)));
    if (!outcome) return;
    fill(
      place,
      outcomeView(outcome, preview),
      sending.draft
        ? saveForm(sending, redraw)
        : form({ submit: `Send ${counted(outcome.counts.received, "record")}`, act }),
    );
  };
  const hint = sending.draft ? "Try the mapping, then save it as a feed." : "Nothing is stored until you send it.";
  return { run, shown: card({ title: "Dry run", hint, controls: task("Try it", run) }, place) };
}

export async function uploadPage() {
  const steps = h("div", { class: "later" });
  /** @type {Sending | undefined} */
  let sending;
  let draws = 0;

  /**
   * @param {boolean} thenTry
   * @returns {Promise<void>}
   */
  const draw = async (thenTry = false) => {
    const [current, number] = [sending, ++draws];
    if (!current) return;
    // What is shown is of the mapping before this change, and must not be sent.
    steps.querySelectorAll("button").forEach((control) => (control.disabled = true));
    const [preview, feeds, stored] = await Promise.all([
      current.preview().catch((error) => /** @type {Error} */ (error)),
      get("/v1/feeds", { limit: 5000 }),
      may("admin") ? readPolicy() : undefined,
    ]);
    if (number !== draws) return;
    /** @param {Partial<Sending>} changes */
    const change = (changes) => {
      Object.assign(current, changes);
      return draw().catch((error) => fill(steps, failure(error)));
    };
    /**
     * @param {string} label
     * @param {"feedName" | "stream" | "charset"} name
     * @param {string[][]} options
     * @param {Partial<Sending>} also
     */
    const choice = (label, name, options, also = {}) => {
      /** @param {{ target: HTMLSelectElement }} event */
      const onchange = ({ target }) => change({ [name]: target.value, ...also });
      return field(label, select({ name, onchange }, options, current[name]));
    };
    const settings = h(
      "div",
      { class: "field-grid" },
      choice("Feed", "feedName", [["", "None"], ...feeds.items.map((it) => [it.feed])], { draft: null }),
      choice("Stream", "stream", [["", "From the file"], ...["inventory", "telemetry"].map((it) => [it, words(it)])]),
      choice("Charset", "charset", [["", "From the file"], ...CHARSETS.map((it) => [it])]),
    );
    const focused = document.activeElement?.getAttribute("name");
    if (preview instanceof Error) return fill(steps, card({ title: id(current.name) }, settings, failure(preview)));

    const feed = current.draft ?? stored?.policy.feeds[current.feedName] ?? { columns: {} };
    const needsMapping = Boolean(current.draft || preview.refusal || preview.rows.some((row) => row.flaw));
    const { run, shown } = trial(
      current,
      preview,
      () => draw(true),
      (outcome) => showSent(current, outcome),
    );
    fill(
      steps,
      card(
        {
          title: id(current.name),
          hint: !stored && "An admin can map a file's own columns here, and save that as a feed.",
        },
        settings,
        stored &&
          preview.columns.length + preview.sheets.length > 0 &&
          h(
            "details",
            { open: needsMapping },
            h("summary", {}, "Map its columns and codes"),
            mapping(preview, feed, stored.policy, (draft) => change({ draft, stream: preview.stream })),
          ),
      ),
      card({ title: "The first rows, as they would be read" }, firstRows(preview)),
      !preview.refusal && shown,
    );
    if (focused) /** @type {HTMLElement | null} */ (steps.querySelector(`[name="${CSS.escape(focused)}"]`))?.focus();
    if (thenTry && !preview.refusal) await run();
  };

  /**
   * @param {Sending} done
   * @param {Outcome} outcome
   */
  const showSent = (done, { batch_id, counts }) => {
    if (done !== sending) return;
    sending = undefined;
    picker.value = "";
    const rows = link("See its rows", "uploaded", { id: batch_id }, { class: "button" });
    const finding = `${counted(counts.received, "record")} stored, of which ${counts.dead_lettered} wait for a person.`;
    fill(steps, notice("green", [id(done.name), " is in"], finding, rows), countFigures(counts));
  };

  /** @param {File | undefined} file */
  const take = async (file) => {
    if (!file) return;
    const { feedName = "" } = sending ?? {};
    [sending, draws] = [undefined, draws + 1];
    if (file.size > MAX_BYTES) {
      return fill(
        steps,
        notice("amber", "The file is over 32 MiB", "Send it with dateline submit, which cuts it into batches."),
      );
    }
    fill(steps, loading());
    try {
      sending = Object.assign(new Sending(file, new Blob([await file.arrayBuffer()])), { feedName });
      await draw();
    } catch (error) {
      fill(steps, failure(error));
    }
  };
  /** @type {HTMLInputElement} */
  const picker = h("input", { type: "file", onchange: () => take(picker.files?.[0]) });
  /** @param {DragEvent} event */
  const ondrop = (event) => {
    event.preventDefault();
    picker.value = "";
    take(event.dataTransfer?.files[0]);
  };
  /** @param {DragEvent} event */
  const ondragover = (event) => event.preventDefault();
  return [
    heading(
      "Send a file",
      "CSV, a workbook, EDI or JSON, as the partner sends it.",
      link("All uploads", "uploads", {}, { class: "button quiet" }),
    ),
    h("label", { class: "drop-zone", ondrop, ondragover }, h("strong", {}, "Drop a file here, or choose one"), picker),
    steps,
  ];
}
