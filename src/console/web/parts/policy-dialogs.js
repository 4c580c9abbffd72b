// The dialogs that change one part of the policy: a section such as `triage`, or one member of a section such as `nodes`.

import { ApiError, failedWith, readPolicy, writePolicy } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { refresh } from "../lib/route.js";
import { differences, isRecord, labelOf } from "../lib/schema.js";
import { may } from "../lib/session.js";
import { link } from "./basics.js";
import { closeDialogs, openDialog } from "./dialog.js";
import { field, form, input } from "./forms.js";
import { editor } from "./settings.js";
import { task, toast } from "./states.js";
import { reloadIfStale } from "./zone.js";

/** @import { VersionedPolicy } from "../lib/api.js" */

/**
 * @param {unknown} value
 * @param {string[]} path
 */
const valueAt = (value, path) =>
  path.reduce((part, name) => (isRecord(part) && Object.hasOwn(part, name) ? part[name] : undefined), value);

/**
 * A copy with `changed` at the path. Undefined removes what is there.
 * @template T
 * @param {T} value
 * @param {string[]} path
 * @param {unknown} changed
 * @returns {T}
 */
const withValue = (value, [name, ...rest], changed) => ({
  ...value,
  [name]: rest.length ? withValue(valueAt(value, [name]) ?? {}, rest, changed) : changed,
});

/**
 * The service names a setting by its whole path, and the form by its label.
 * @param {unknown} error
 * @param {string[]} path
 */
function byLabel(error, path) {
  const prefix = path.join(".");
  if (!(error instanceof ApiError && error.message.startsWith(prefix))) return error;
  const rest = error.message.slice(prefix.length).replace(/^: /, "");
  return new ApiError(
    error.status,
    rest.replace(/^\.(\w+)/, (_, name) => labelOf(name)),
  );
}

/**
 * @param {VersionedPolicy} stored
 * @param {{ title: string, section: string, setting: import("../lib/schema.js").Setting, member?: string | null }} part
 *   `member` is null for a new one, and left out for a section that has no members.
 */
export function openSettings(stored, { title, section, setting, member }) {
  const [name] = input({ name: "name", required: true });
  const pathNow = () => (member === undefined ? [section] : [section, member ?? name.value.trim()]);
  const original = member === null ? undefined : valueAt(stored.policy, pathNow());
  const fields = editor(setting, original, {
    name: section,
    label: title,
    entities: Object.keys(stored.policy.entities),
  });
  const edits = () => differences(original ?? (setting.kind === "group" ? {} : undefined), fields.read());
  const act = async () => {
    const path = pathNow();
    if (member === null && valueAt(stored.policy, path) !== undefined)
      throw new Error(`“${path[1]}” is in the policy already. Edit that one.`);
    if (member !== null && !edits().length) return closeDialogs();
    // Only the edited settings are laid over the policy, so that another admin's changes to the others stay.
    const edited = fields.read();
    const part =
      setting.kind === "group"
        ? edits().reduce(
            (all, { path: [it] }) => withValue(all, [it], valueAt(edited, [it])),
            valueAt(stored.policy, path) ?? {},
          )
        : edited;
    await writePolicy({ ...stored, policy: withValue(stored.policy, path, part) }).catch((error) => {
      throw byLabel(error, path);
    });
    closeDialogs();
    tellSaved(path);
    refresh();
  };
  const saveOverNewVersion = async () => {
    stored = await readPolicy();
    content.requestSubmit();
  };
  /** @param {unknown} error */
  const remedy = (error) => failedWith(error, 412) && task("Add my edits to that version", saveOverNewVersion);
  /** @type {HTMLFormElement} */
  const content = form({ submit: "Save", act, remedy }, member === null && field("Name", name), fields.element);
  const hasEdits = () => {
    try {
      return Boolean(name.value) || edits().length > 0;
    } catch {
      return true;
    }
  };
  openDialog(title, content, { wide: true, hasEdits });
}

/** @param {string[]} path */
function tellSaved([section, member]) {
  if (section === "triage") return toast("The policy is saved.");
  const filter = section === "nodes" || section === "plants" ? { source_node: member } : {};
  const saved = "The policy is saved. Stored records stay as they are until a repair. ";
  toast(saved, may("analyst") && link("Preview a repair", "preview", filter));
}

/**
 * @param {VersionedPolicy} stored
 * @param {string} section
 * @param {string} member
 */
export function openRemoval(stored, section, member) {
  const act = async () => {
    await writePolicy({ ...stored, policy: withValue(stored.policy, [section, member], undefined) });
    closeDialogs();
    toast(`“${member}” is removed from the policy.`);
    refresh();
  };
  const effect =
    "What is stored stays as it is. Records that come from now on, and repairs, are read without its settings.";
  openDialog(`Remove ${member}`, form({ submit: "Remove", act, remedy: reloadIfStale }, h("p", {}, effect)));
}
