import { get } from "../lib/api.js";
import { DAY, sentence, words } from "../lib/format.js";
import { badge, card, heading, id, link, muted, none, time } from "../parts/basics.js";
import { filterBar } from "../parts/forms.js";
import { empty, later } from "../parts/states.js";
import { OPENS, pagedTable } from "../parts/table.js";

/** How far back from its last reading a device is looked at, unless a link says otherwise. */
export const RECENT = 2 * DAY;
/** Each row costs a drift report. */
const DEVICES_A_PAGE = 25;

/** @param {Api<"Drift">} drift */
export const findingBadges = ({ findings }) =>
  findings.length ? findings.flatMap((finding) => [badge(words(finding), "amber"), " "]) : [badge("Healthy", "green")];

/** @param {Api<"Device">} device */
async function clockHealth({ plant_id, device_id, last_ts }) {
  if (!last_ts) return none();
  const from = new Date(Date.parse(last_ts) - RECENT).toISOString();
  const [drift] = (await get("/v1/telemetry/drift", { plant_id, device_id, from })).items;
  return drift ? [...findingBadges(drift), " ", drift.findings.length > 0 && sentence(drift.detail)] : none();
}

/** @param {import("../lib/route.js").Params} params */
export async function devicesPage(params) {
  const list = await pagedTable(
    (cursor) => get("/v1/telemetry/devices", { ...params, cursor, limit: DEVICES_A_PAGE }),
    [
      ["Device", ({ plant_id, device_id }) => link(id(device_id), "device", { plant_id, device_id }, OPENS)],
      ["Plant", (it) => id(it.plant_id)],
      ["Last reading, UTC", (it) => (it.last_ts ? time(it.last_ts) : muted("only dead letters"))],
      [`Its clock in the ${RECENT / DAY} days before`, (it) => later(() => clockHealth(it)), "wide"],
    ],
    empty("No devices", "A device shows here with its first reading."),
  );
  return [
    heading("Devices", "Plant telemetry on true instants, each cycle once."),
    filterBar("devices", params, [{ name: "plant_id", label: "Plant" }]),
    card({ title: "By plant" }, list),
  ];
}
