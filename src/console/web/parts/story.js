import { h } from "../lib/dom.js";
import { raw, statusTone, toned } from "./basics.js";

/** @import { Child } from "../lib/dom.js" */

/**
 * Steps in order, each with its raw record within reach.
 * @param {{ status?: string | null, title: Child, notes: Child[], record?: string | null }[]} steps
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
        record && h("details", {}, h("summary", {}, "Raw record"), raw(record)),
      ),
    ),
  );
