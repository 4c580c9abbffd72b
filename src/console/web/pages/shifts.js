// One shift across a plant, the worst device first.

import { get } from "../lib/api.js";
import { DAY, SECOND, counted, distinct, isoDay, number, percent, span, sum } from "../lib/format.js";
import { localDay, startOfDay } from "../lib/plant-time.js";
import { only } from "../lib/route.js";
import { card, heading, id, link, stats } from "../parts/basics.js";
import { csvButton } from "../parts/download.js";
import { filterBar } from "../parts/forms.js";
import { OF_ALL_DEVICES, allDevices, allOf, matches, plantTime, shiftColumns } from "../parts/plant.js";
import { sortedTable } from "../parts/sorted-table.js";
import { empty, notice } from "../parts/states.js";
import { OPENS } from "../parts/table.js";

/** @import { Zone } from "../lib/plant-time.js" */

const DEVICES_A_PAGE = 100;

/**
 * The shifts that start on a local day.
 * @param {string} plant_id
 * @param {string} day
 * @param {Zone} zone
 */
async function shiftsOn(plant_id, day, zone) {
  const [from, to] = [day, isoDay(Date.parse(day) + DAY)].map((date) => new Date(startOfDay(date, zone)).toISOString());
  const { items } = await allOf((page) => get("/v1/telemetry/shifts", { plant_id, from, to, ...page }));
  return items.filter((shift) => shift.day === day).sort((one, other) => one.start.localeCompare(other.start));
}

/**
 * The day of the last shift that the plant's readings cover to its end, or else of the one that they stop in.
 * @param {Api<"Device">[]} devices
 */
async function lastDay(devices) {
  const { plant_id, device_id, last_ts, timezone } = devices.reduce((last, it) =>
    Date.parse(it.last_ts ?? "") > (Date.parse(last.last_ts ?? "") || 0) ? it : last,
  );
  if (!last_ts) return localDay(Date.now(), timezone);
  const lastHeard = Date.parse(last_ts);
  const from = new Date(lastHeard - DAY).toISOString();
  const { items } = await get("/v1/telemetry/shifts", { plant_id, device_id, from });
  const shift = items.findLast((it) => Date.parse(it.end) <= lastHeard) ?? items.at(-1);
  return shift?.day ?? localDay(lastHeard, timezone);
}

/** @param {Api<"Shift">[]} shifts */
function totals(shifts) {
  /** @param {(shift: Api<"Shift">) => number | null | undefined} figure */
  const known = (figure) => shifts.map(figure).filter((value) => typeof value === "number");
  /** @param {number[]} shares */
  const mean = (shares) => percent(sum(shares) / shares.length);
  const [oee, parts, rejects] = [known((it) => it.oee), known((it) => it.parts), known((it) => it.rejects)];
  const unheard = shifts.filter((shift) => !shift.coverage).length;
  return stats([
    {
      label: "Availability",
      value: mean(known((it) => it.availability)),
      note: `mean of ${counted(shifts.length, "device")}`,
    },
    oee.length > 0 && { label: "OEE", value: mean(oee), note: `mean of ${counted(oee.length, "device")}` },
    parts.length > 0 && {
      label: "Parts",
      value: number(Math.round(sum(parts))),
      note: rejects.length > 0 && `${number(Math.round(sum(rejects)))} rejected`,
    },
    {
      label: "Data coverage",
      value: mean(known((it) => it.coverage)),
      note: `${counted(unheard, "device")} with no data`,
      tone: unheard > 0 && "rose",
    },
  ]);
}

/**
 * @param {Api<"Shift">[]} shifts
 * @param {Zone} zone
 */
function shiftCard(shifts, zone) {
  const [{ shift, start, end, length_s }] = shifts;
  const hasOee = shifts.some((it) => typeof it.oee === "number");
  /** @type {import("../parts/sorted-table.js").SortedColumn<Api<"Shift">>} */
  const device = {
    head: "Device",
    name: "device",
    cell: ({ plant_id, device_id }) =>
      link(id(device_id), "device", { plant_id, device_id, from: start, to: end }, OPENS),
    key: (it) => it.device_id,
  };
  const hint = [
    plantTime(start, zone),
    " to ",
    plantTime(end, zone),
    ` in ${zone ?? "UTC"}, ${span(length_s * SECOND)}`,
  ];
  // A device with no OEE would sort last, however badly it did.
  const sort = shifts.every((it) => typeof it.oee === "number") ? "oee" : "availability";
  return card(
    {
      title: ["Shift ", id(shift)],
      hint: [...hint, !hasOee && ". OEE needs parts_signal and ideal_cycle_s in the policy."],
    },
    sortedTable(shifts, [device, ...shiftColumns(shifts)], { sort, rowsAPage: DEVICES_A_PAGE }),
  );
}

/** @param {import("../lib/route.js").Params} params */
export async function shiftsPage(params) {
  const { items: everywhere } = await allDevices();
  const plants = distinct(everywhere.map((it) => it.plant_id));
  const plant_id = params.plant_id || plants[0];
  const devices = everywhere.filter((it) => it.plant_id === plant_id);
  const lead = "One shift across a plant, the worst device first.";
  if (!devices.length) {
    const hint = plants.length
      ? ["No device of ", id(plant_id), " has reported. ", link("Show another plant", "shifts", {})]
      : "A device shows here with its first reading.";
    return [heading("Shifts", lead), empty("No devices", hint)];
  }

  const zone = devices[0].timezone;
  const day =
    /^(199|20\d)\d-\d\d-\d\d$/.test(params.day) && Date.parse(params.day) ? params.day : await lastDay(devices);
  const ofDay = await shiftsOn(plant_id, day, zone);
  const names = distinct(ofDay.map((it) => it.shift));
  // The last shift that the readings cover to its end, or else the one that they stop in.
  const lastHeard = devices.reduce((last, it) => Math.max(last, Date.parse(it.last_ts ?? "") || 0), 0);
  const usual =
    ofDay.findLast((it) => Date.parse(it.end) <= lastHeard) ?? ofDay.findLast((it) => it.readings) ?? ofDay[0];
  const name = names.includes(params.shift) ? params.shift : usual?.shift;
  const all = ofDay.filter((it) => it.shift === name);
  const shifts = all.filter((it) => matches(it.device_id, params.q));
  const filters = [
    { name: "plant_id", label: "Plant", options: plants.map((plant) => [plant]) },
    { name: "day", label: "Day, plant time", type: "date" },
    { name: "shift", label: "Shift", options: names.map((shift) => [shift]) },
    { name: "q", label: "Find a device", type: "search" },
  ];
  const csv = () => ({ plant_id, from: all[0].start, to: all[0].end });
  const remaining = Math.max(0, ...all.slice(0, 1).map((it) => it.remaining_s));
  const shown = { plant_id, day, shift: name ?? "", q: params.q ?? "" };
  return [
    heading(
      "Shifts",
      lead,
      all.length > 0 && csvButton(`shift-${day}`, "/v1/telemetry/shifts", shown, csv, OF_ALL_DEVICES),
    ),
    filterBar("shifts", shown, filters, { keep: only(params, ["sort"]) }),
    remaining > 0 &&
      notice(
        "blue",
        "This shift is still running",
        `It ends in ${span(remaining * SECOND)}. Shares are of the time so far.`,
      ),
    shifts.length > 0 && totals(shifts),
    shifts.length
      ? shiftCard(shifts, zone)
      : empty(
          all.length ? "No device fits" : "No shift on this day",
          all.length ? "Clear the search." : "No device had reported yet, or the day has not begun.",
        ),
  ];
}
