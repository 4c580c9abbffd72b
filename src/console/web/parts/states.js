// Empty, loading and failed, and word of what has just been done.

import { ApiError, failedWith } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { plainly } from "../lib/wording.js";
import { button, toned } from "./basics.js";

/** @import { Child } from "../lib/dom.js" */

const TOAST_MS = 6000;

/** @type {Record<number, string>} */
const FAILURES = {
  0: "No connection",
  400: "That cannot be looked up",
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
 * A toast that stays until it is dismissed, for what a person has to know of or follow up.
 * @param {Child[]} message
 */
export function lastingToast(...message) {
  const dismiss = button("×", () => note.remove(), { class: "quiet", "aria-label": "Dismiss" });
  /** @type {HTMLElement} */
  const note = h("p", { class: "lasting" }, h("span", {}, ...message), dismiss);
  toasts.append(note);
}

/** @param {unknown} error */
const messageOf = (error) => plainly(error instanceof Error ? error.message : String(error));

/**
 * For a failure that has no place left on the page.
 * @param {Child} action
 * @param {unknown} error
 */
export const toastFailure = (action, error) => lastingToast(h("strong", {}, action, " failed. "), messageOf(error));

const waiting = h("p", { class: "waiting", popover: "manual" }, "Still waiting for the service…");

// A popover also shows above an open dialog, and before there is a page.
addEventListener("waiting", (event) => {
  if (!(/** @type {CustomEvent<boolean>} */ (event).detail)) return waiting.remove();
  document.body.append(waiting);
  waiting.showPopover();
});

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
  const trace = status >= 500 && requestId && ` (request ${requestId})`;
  const shown = notice("rose", FAILURES[status] ?? "That did not work", [messageOf(error), trace], remedy);
  shown.role = "alert";
  return shown;
}

/**
 * Shows a filter that the service cannot read in place of the results, so that the form stays and can be put right.
 * @param {unknown} error
 */
export function badFilter(error) {
  if (!failedWith(error, 400)) throw error;
  return failure(error);
}

export const loading = () => h("div", { class: "skeleton", role: "progressbar", "aria-label": "Loading" });

/**
 * A part of a page that loads, and may fail, on its own.
 * @param {() => Promise<Child>} load
 * @param {Child} meanwhile Null for a part that is usually empty.
 */
export function later(load, meanwhile = loading()) {
  const place = h("div", { class: "later" });
  const attempt = () => {
    fill(place, meanwhile);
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
    await work().catch((error) => toastFailure(control.textContent, error));
    control.disabled = false;
  };
  const control = button(label, press, attributes);
  return control;
}
