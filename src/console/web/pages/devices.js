import { get } from "../lib/api.js";
import { DAY, words } from "../lib/format.js";
import { badge, card, heading, id, link, muted, time } from "../parts/basics.js";
import { filterBar } from "../parts/forms.js";
import { empty, later } from "../parts/states.js";
import { OPENS, pagedTable } from "../parts/table.js";
import { extent } from "../plots/scale.js";

const WATCHED_DAYS = 7;

/** @param {Api<"Drift">} drift */
export const findingBadges = ({ findings }) =>
  findings.length ? findings.flatMap((finding) => [badge(words(finding), "amber"), " "]) : [badge("Healthy", "green")];

/**
 * @param {string | undefined} plant_id
 * @param {number} last
 */
function clocks(plant_id, last) {
  const from = new Date(last - WATCHED_DAYS * DAY).toISOString();
  /** @param {Api<"Drift">} it */
  const open = (it) =>
    link(
      id(it.device_id),
      "device",
      { plant_id: it.plant_id, device_id: it.device_id, from: it.first_ts, to: it.last_ts },
      OPENS,
    );
  return pagedTable(
    (cursor) => get("/v1/telemetry/drift", { plant_id, from, cursor, limit: 25 }),
    [
      ["Device", open],
      ["Plant", (it) => id(it.plant_id)],
      ["Clock", findingBadges],
      ["Finding", (it) => it.detail, "wide"],
    ],
    empty("No readings", "No device has reported in these days."),
  );
}

/** @param {import("../lib/route.js").Params} params */
export async function devicesPage(params) {
  /** @type {number[]} */
  const ends = [];
  /** @param {string} [cursor] */
  const load = async (cursor) => {
    const page = await get("/v1/telemetry/devices", { ...params, cursor });
    ends.push(...page.items.flatMap(({ last_ts }) => (last_ts ? [Date.parse(last_ts)] : [])));
    return page;
  };
  const list = await pagedTable(
    load,
    [
      ["Device", ({ plant_id, device_id }) => link(id(device_id), "device", { plant_id, device_id }, OPENS)],
      ["Plant", (it) => id(it.plant_id)],
      ["Last reading, UTC", (it) => (it.last_ts ? time(it.last_ts) : muted("only dead letters"))],
    ],
    empty("No devices", "A device shows here with its first reading."),
  );
  return [
    heading("Devices", "Plant telemetry on true instants, each cycle once."),
    filterBar("devices", params, [{ name: "plant_id", label: "Plant" }]),
    card({ title: "By plant" }, list),
    ends.length > 0 &&
      card(
        { title: "Clocks", hint: `The ${WATCHED_DAYS} days up to the last reading` },
        later(() => clocks(params.plant_id, extent(ends)[1])),
      ),
  ];
}
