// The entity and the days that the pages of a month end are about.

import { DAY, isoDay } from "../lib/format.js";
import { empty } from "./states.js";

/** @import { Params } from "../lib/route.js" */
/** @typedef {Required<Api<"Policy">>} Policy */

/** @param {string} day */
export const dayAfter = (day) => isoDay(Date.parse(day) + DAY);

/** @param {string} day */
export const monthStart = (day) => `${day.slice(0, 8)}01`;

/** @param {string} day */
export const endOfMonthBefore = (day) => isoDay(Date.parse(monthStart(day)) - DAY);

/** @param {string} day */
export const monthEnd = (day) => endOfMonthBefore(isoDay(Date.parse(monthStart(day)) + 31 * DAY));

/**
 * The entity of the link, or else the usual one, and the last month that has ended.
 * @param {Policy} policy
 * @param {Params} params
 */
export function chosenPeriod(policy, params) {
  const names = Object.keys(policy.entities);
  const entity = params.entity || names.find((name) => name === policy.inventory.default_entity) || names[0];
  const period_end = params.period_end || endOfMonthBefore(isoDay(Date.now()));
  return { entity, period_start: params.period_start || monthStart(period_end), period_end };
}

/** @param {Policy} policy */
export const entityFilter = (policy) => ({
  name: "entity",
  label: "Entity",
  options: Object.keys(policy.entities).map((name) => [name]),
});

export const PERIOD_DAYS = [
  { name: "period_start", label: "First day", type: "date" },
  { name: "period_end", label: "Last day", type: "date" },
];

export const noEntity = () => empty("There is no entity yet", "Add one to the policy. Its zone says when a day ends.");
