// Putting a node's zone right, or saying what to ask an admin for.

import { failedWith, writePolicy } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { distinct, utcOffset } from "../lib/format.js";
import { go, refresh } from "../lib/route.js";
import { may } from "../lib/session.js";
import { zonesThatFit } from "../lib/zones.js";
import { actions, button, id, muted } from "./basics.js";
import { closeDialogs, openDialog } from "./dialog.js";
import { field, form, input } from "./forms.js";
import { askAnAdmin } from "./request.js";
import { toast } from "./states.js";

/** @import { VersionedPolicy } from "../lib/api.js" */
/** @typedef {{ offset: number, at: number, entity?: string | null }} Evidence The offset that the stamps fit at one instant. */

const MOST_SUGGESTED = 4;

/**
 * Many zones share an offset, so only one that the policy already uses is called likely: the receiving entity's first.
 * @param {VersionedPolicy["policy"]} policy
 * @param {Evidence} evidence
 */
function likelyZones(policy, { offset, at, entity }) {
  const inUse = [policy.entities[entity ?? ""], ...Object.values(policy.entities)].map((it) => it?.fiscal_zone);
  return zonesThatFit(inUse, offset, at);
}

/**
 * @param {string} node
 * @param {VersionedPolicy} stored
 * @param {Evidence} evidence
 */
export function openZoneChange(node, { policy, etag }, evidence) {
  const known = distinct(["UTC", ...Intl.supportedValuesOf("timeZone")]);
  const likely = likelyZones(policy, evidence);
  const fitting = zonesThatFit([...likely, ...known], evidence.offset, evidence.at);
  const control = input({ name: "timezone", required: true, value: likely[0] }, fitting);
  /** @param {string} zone */
  const offer = (zone) => button(zone, () => (control[0].value = zone), { class: "chip" });
  /** @param {import("../lib/route.js").Params} values */
  const act = async ({ timezone }) => {
    await writePolicy({
      etag,
      policy: { ...policy, nodes: { ...policy.nodes, [node]: { ...policy.nodes[node], timezone } } },
    });
    closeDialogs();
    toast(id(node), ` is now read in ${timezone}.`);
    if (may("analyst")) go("preview", { source_node: node });
    else refresh();
  };
  const content = form(
    { submit: may("analyst") ? "Save and preview the repair" : "Save", act, remedy: reloadIfStale },
    h(
      "p",
      {},
      "The policy reads the stamps of ",
      id(node),
      ` in ${policy.nodes[node].timezone ?? "no zone"}. `,
      "A new zone applies to new reports at once. Stored reports keep their times until a repair.",
    ),
    field("Time zone", control),
    actions(muted(`Zones at ${utcOffset(evidence.offset)} then:`), fitting.slice(0, MOST_SUGGESTED).map(offer)),
  );
  openDialog("Change the zone", content);
}

/** @param {unknown} error */
export const reloadIfStale = (error) => failedWith(error, 412) && button("Load the new policy", refresh);

/**
 * @param {string} node
 * @param {string} diagnosis
 * @param {VersionedPolicy} stored
 * @param {Evidence} evidence
 */
export function openZoneRequest(node, diagnosis, { policy }, evidence) {
  const [likely] = likelyZones(policy, evidence);
  const request =
    `Please set the timezone of the node ${node} in dateline's policy to the zone that its clock keeps` +
    `${likely ? `, probably ${likely}` : ""}.\n\nThe evidence: ${diagnosis}.\n\n${location.origin}/console#/policy`;
  askAnAdmin(request);
}
