import { get } from "../lib/api.js";
import { counted } from "../lib/format.js";
import { card, heading } from "../parts/basics.js";
import { PERIOD, filterBar } from "../parts/forms.js";
import { byKind, signalTable } from "../parts/signals.js";
import { badFilter, empty } from "../parts/states.js";
import { columnPlot, seriesOf } from "../plots/bars.js";

const HOURS = Array.from({ length: 24 }, (_, hour) => `${String(hour).padStart(2, "0")}:00`);

/** @param {Api<"Signal">[]} signals */
function byHour(signals) {
  const rows = signals.flatMap((signal) => signal.by_utc_hour?.map((count, hour) => ({ count, hour })) ?? []);
  const series = seriesOf({ name: "Receipts that two nodes put on adjacent local days", tone: "blue" }, rows, (row) => [
    HOURS[row.hour],
    row.count,
  ]);
  const title = "Boundary duplicates by UTC hour";
  const hint = "They gather in the hours between two partners' midnights.";
  return (
    rows.some((row) => row.count) &&
    card({ title, hint }, columnPlot({ label: title, unit: "receipts", categories: HOURS }, [series]))
  );
}

/** @param {import("../lib/route.js").Params} params */
export async function signalsPage(params) {
  return [
    heading("Signals", "Early signs of a wrong clock or zone."),
    filterBar("signals", params, PERIOD),
    await get("/v1/signals", { ...params, limit: 5000 }).then(signalCards, badFilter),
  ];
}

/** @param {Api<"Signals">} signals */
function signalCards({ from, to, items }) {
  const [firing, quiet] = [true, false].map((fires) => byKind(items.filter((signal) => signal.fires === fires)).flat());
  return [
    card(
      { title: `${counted(firing.length, "signal")} firing`, hint: `For the fiscal days ${from} to ${to}` },
      firing.length ? signalTable(firing) : empty("All is quiet", "No signal passes its limit in these days."),
    ),
    byHour(items),
    quiet.length > 0 && card({ title: "Not firing" }, signalTable(quiet)),
  ];
}
