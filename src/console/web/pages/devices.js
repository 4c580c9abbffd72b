import { get } from "../lib/api.js";
import { DAY, counted, distinct, number, sentence } from "../lib/format.js";
import { only } from "../lib/route.js";
import { card, heading, id, link, muted, none } from "../parts/basics.js";
import { csvButton } from "../parts/download.js";
import { filterBar } from "../parts/forms.js";
import { OF_ALL_DEVICES, allDevices, clockBadges, matches, plantTime, reporting } from "../parts/plant.js";
import { sortedTable } from "../parts/sorted-table.js";
import { empty, later, notice } from "../parts/states.js";
import { OPENS } from "../parts/table.js";

/** How far back from its last reading a device is looked at, unless a link says otherwise. */
export const RECENT = 2 * DAY;
/** Each row costs a drift report. */
const DEVICES_A_PAGE = 50;

/** @param {Api<"Device">} device */
async function clockHealth({ plant_id, device_id, last_ts }) {
  if (!last_ts) return none();
  const from = new Date(Date.parse(last_ts) - RECENT).toISOString();
  const [drift] = (await get("/v1/telemetry/drift", { plant_id, device_id, from })).items;
  return drift ? [...clockBadges(drift), " ", drift.findings.length > 0 && sentence(drift.detail)] : none();
}

/** @type {import("../parts/sorted-table.js").SortedColumn<Api<"Device">>[]} */
const COLUMNS = [
  {
    head: "Device",
    name: "device",
    cell: ({ plant_id, device_id }) => link(id(device_id), "device", { plant_id, device_id }, OPENS),
    key: (it) => it.device_id,
  },
  {
    head: "Plant",
    name: "plant",
    cell: (it) => [id(it.plant_id), muted(` ${it.timezone ?? "UTC"}`)],
    key: (it) => `${it.plant_id} ${it.device_id}`,
  },
  { head: "Reports", name: "reports", cell: reporting, key: (it) => (it.silent ? "" : it.sampling) },
  { head: "Last state", name: "state", cell: (it) => id(it.state), key: (it) => it.state },
  {
    head: "Last reading, plant time",
    name: "last",
    cell: (it) => (it.last_ts ? plantTime(it.last_ts, it.timezone) : none()),
    key: (it) => (it.last_ts ? Date.parse(it.last_ts) : null),
  },
  {
    head: `Its clock in the ${RECENT / DAY} days before`,
    name: "clock",
    cell: (it) => later(() => clockHealth(it)),
    style: "wide",
  },
];

/** @param {import("../lib/route.js").Params} params */
export async function devicesPage(params) {
  const { items: all, isCut } = await allDevices(params.plant_id);
  const found = all.filter((it) => matches(it.device_id, params.q) && (params.show !== "silent" || it.silent));
  const filters = [
    { name: "q", label: "Find a device", type: "search" },
    { name: "plant_id", label: "Plant", suggestions: distinct(all.map((it) => it.plant_id)) },
    {
      name: "show",
      label: "Show",
      options: [
        ["", "All"],
        ["silent", "Silent only"],
      ],
    },
  ];
  const nothing = all.length
    ? empty("No device fits", "Clear the filters to see them all.")
    : empty("No devices", "A device shows here with its first reading.");
  return [
    heading(
      "Devices",
      "Plant telemetry on true instants, each cycle once.",
      link("Shift across the plant", "shifts", only(params, ["plant_id"]), { class: "button" }),
      csvButton("devices", "/v1/telemetry/devices", params, (typed) => only(typed, ["plant_id"]), OF_ALL_DEVICES),
    ),
    filterBar("devices", only(params, ["q", "plant_id", "show"]), filters),
    isCut && notice("amber", `Only the first ${number(all.length)} devices`, "Name a plant to see the rest."),
    card(
      { title: counted(found.length, "device"), hint: `${number(found.filter((it) => it.silent).length)} silent` },
      found.length ? sortedTable(found, COLUMNS, { sort: "plant", rowsAPage: DEVICES_A_PAGE }) : nothing,
    ),
  ];
}
