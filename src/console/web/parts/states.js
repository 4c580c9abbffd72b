// Empty, loading and failed, and word of what has just been done.

import { ApiError } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { button, toned } from "./basics.js";

/** @import { Child } from "../lib/dom.js" */

const TOAST_MS = 6000;

/** @type {Record<number, string>} */
const FAILURES = {
  0: "No connection",
  400: "That request cannot be read",
  403: "Your token does not allow this",
  404: "Not found",
  409: "This conflicts with what is stored now",
  412: "Someone else changed this first",
  422: "That was not accepted",
  503: "The database is not available",
};

export const toasts = h("div", { class: "toasts", role: "status" });

/** @param {Child[]} message */
export function toast(...message) {
  const note = h("p", {}, ...message);
  toasts.append(note);
  setTimeout(() => note.remove(), TOAST_MS);
}

/**
 * @param {string} title
 * @param {Child[]} advice
 */
export const empty = (title, ...advice) => h("div", { class: "empty" }, h("strong", {}, title), h("p", {}, ...advice));

/**
 * @param {string} tone
 * @param {Child} title
 * @param {Child} text
 * @param {Child} [control]
 */
export const notice = (tone, title, text, control) =>
  h("div", { class: "notice", ...toned(tone) }, h("div", {}, h("strong", {}, title), h("p", {}, text)), control);

/**
 * @param {unknown} error
 * @param {Child} [remedy]
 */
export function failure(error, remedy) {
  const { status = -1, requestId = null } = error instanceof ApiError ? error : {};
  const detail = error instanceof Error ? error.message : String(error);
  const trace = status >= 500 && requestId && ` (request ${requestId})`;
  const shown = notice("rose", FAILURES[status] ?? "That did not work", [detail, trace], remedy);
  shown.role = "alert";
  return shown;
}

export const loading = () => h("div", { class: "skeleton", role: "progressbar", "aria-label": "Loading" });

/**
 * A part of a page that loads, and may fail, on its own.
 * @param {() => Promise<Child>} load
 */
export function later(load) {
  const place = h("div", { class: "later" });
  const attempt = () => {
    fill(place, loading());
    load().then(
      (content) => fill(place, content),
      (error) => fill(place, failure(error, button("Try again", attempt))),
    );
  };
  attempt();
  return place;
}

/**
 * A button that cannot be pressed twice while it works.
 * @param {Child} label
 * @param {() => Promise<unknown>} work
 * @param {import("../lib/dom.js").Attributes} attributes
 */
export function task(label, work, attributes = {}) {
  const press = async () => {
    control.disabled = true;
    await work().catch((error) => toast(error.message));
    control.disabled = false;
  };
  const control = button(label, press, attributes);
  return control;
}
