// What to send an admin, for someone who may not make a change themselves.

import { h } from "../lib/dom.js";
import { actions, raw } from "./basics.js";
import { closeDialogs, openDialog } from "./dialog.js";
import { task, toast } from "./states.js";

/** @param {string} request */
export function askAnAdmin(request) {
  const copy = async () => {
    await navigator.clipboard.writeText(request);
    closeDialogs();
    toast("The request is copied.");
  };
  const content = h(
    "div",
    { class: "form" },
    h("p", {}, "This change takes the admin role. Send an admin this, and run the repair once it is done."),
    raw(request),
    isSecureContext && actions(task("Copy the request", copy, { class: "primary" })),
  );
  openDialog("Ask an admin", content);
}
