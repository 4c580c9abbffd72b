import { h } from "../lib/dom.js";
import { rawRecord, statusTone, toned } from "./basics.js";

/** @import { Child } from "../lib/dom.js" */

/**
 * Steps in order, each with its raw record within reach.
 * @param {{ status?: string | null, title: Child, notes: Child[], record?: Parameters<typeof rawRecord>[0] }[]} steps
 */
export const story = (steps) =>
  h(
    "ol",
    { class: "story" },
    steps.map(({ status, title, notes, record }) =>
      h(
        "li",
        toned(status ? statusTone(status) : "violet"),
        h("p", {}, title),
        notes.map((note) => note && h("small", {}, note)),
        record?.raw && h("details", {}, h("summary", {}, "Raw record"), rawRecord(record)),
      ),
    ),
  );
