import { readFileSync } from "node:fs";
import { expect, figure, settled, sharedService, signIn, test, visit } from "./support/fixtures.js";

const MINUTE = 60_000;
/** Berlin's clocks go forward. */
const CHANGE = Date.parse("2025-03-30T01:00:00Z");
const MARKUP = `<b id="planted">`;

const service = sharedService(["serve"]);

const SHIFTS = [
  { name: "early", start: "06:00", end: "14:00" },
  { name: "late", start: "14:00", end: "22:00" },
];
const MILAN = { timezone: "Europe/Rome", shifts: SHIFTS, parts_signal: "made", ideal_cycle_s: 60 };

test.beforeAll(() =>
  service.api("PUT", "/v1/policy", { plants: { berlin: { timezone: "Europe/Berlin" }, milan: MILAN } }),
);

/**
 * A reading a minute, counted from the clock change, but for the holes.
 * @param {string} device_id
 * @param {number[]} span
 * @param {number[][]} holes
 */
function sendReadings(device_id, [first, last], holes, gain = 0) {
  const minutes = Array.from({ length: last - first }, (_, at) => first + at);
  const readings = minutes
    .filter((minute) => !holes.some(([from, to]) => minute >= from && minute < to))
    .map((minute) => ({
      plant_id: "berlin",
      device_id,
      sequence_id: minute - first,
      local_ts: new Date(CHANGE + minute * MINUTE).toISOString(),
      arrival_ts: new Date(CHANGE + minute * MINUTE * (1 - gain)).toISOString(),
      signals: { [`heat${MARKUP}`]: 60 + (minute % 7), machine_state: minute < 100 ? "RUN" : MARKUP },
    }));
  return service.api("POST", "/v1/telemetry/batches", readings);
}

test("a series shows its bridge and its outage, and markup in it stays text", async ({ page }) => {
  await sendReadings(
    `oven${MARKUP}`,
    [-200, 400],
    [
      [-10, 50],
      [200, 230],
    ],
  );
  await signIn(page, service, "reader");
  await visit(page, "devices");
  await page.getByRole("link", { name: `oven${MARKUP}` }).click();
  const heat = page.getByRole("img", { name: `heat${MARKUP} over time` });
  await expect(heat.locator(".trace.dashed")).toHaveCount(1);
  await expect(heat.locator(".trace:not(.dashed)")).toHaveCount(3);
  await expect(heat.locator("rect.outage")).toHaveCount(1);
  await expect(page.locator(".legend", { hasText: "RUN" })).toContainText(MARKUP);
  await expect(page.locator("#planted")).toHaveCount(0);

  await page.getByRole("row", { name: "2025-03-30 06:20:00 30 min" }).click();
  await expect(page.getByLabel("From, UTC")).toHaveValue("2025-03-30T03:50");
  await expect(page.getByLabel("To, UTC")).toHaveValue("2025-03-30T05:20");
  await page.getByLabel("From, UTC").fill("2025-03-30T04:00");
  await page.getByRole("button", { name: "Apply" }).click();
  await expect(page.getByText("1 h 20 min, every point")).toBeVisible();
});

test("a clock that gains is named, and a long range is resampled", async ({ page }) => {
  await sendReadings("lathe", [1000, 7000], [], 200e-6);
  await signIn(page, service, "reader");
  await visit(page, "devices");
  await expect(page.getByRole("row", { name: "lathe" })).toContainText("Oscillator drift");
  await page.getByRole("link", { name: "lathe" }).click();
  await expect(page.getByText(/^\+200 ± [\d.]+ ppm$/)).toBeVisible();
  await settled(page);
  await page.keyboard.press("-");
  await expect(page.getByText("6 d, as means over 15 min")).toBeVisible();
});

test("zoomed far out, outages and stops are the real ones, and no range is refused", async ({ page }) => {
  await sendReadings("kiln", [94, 9000], [[3000, 3024]]);
  await signIn(page, service, "reader");
  const kiln = { plant_id: "berlin", device_id: "kiln" };
  await visit(page, "device", { ...kiln, from: "2025-01-01T00:00", to: "2025-04-05T00:00" });
  await expect(page.getByText("as means over 6 h")).toBeVisible();
  await expect(page.locator(".card", { hasText: "1 outage" })).toContainText("24 min in all");
  const states = page.getByRole("img", { name: "machine_state over time" });
  await expect(states.locator("rect.outage")).toHaveAttribute("width", "1");
  await expect(page.locator(".legend", { hasText: "RUN" })).toContainText("RUN, 6 min");
  await expect(page.getByRole("img", { name: "seconds ahead of arrival over time" })).toBeVisible();

  // The range ends inside the outage.
  await visit(page, "device", { ...kiln, from: "2025-04-01T03:10", to: "2025-03-31T00:00" });
  await expect(page.getByText("From was after To")).toBeVisible();
  await expect(states.locator("rect.outage")).toHaveCount(1);
  await visit(page, "device", { ...kiln, from: "0001-01-01T00:00", to: "9999-01-01T00:00" });
  await page.keyboard.press("-");
  await settled(page);
  await expect(page.getByLabel("From, UTC")).toHaveValue("1990-01-01T00:00");
  await expect(page.getByRole("alert")).toHaveCount(0);
});

test("a repeated hour, an assumed pass and a clock with no evidence are shown as such", async ({ page }) => {
  const signals = Object.fromEntries(Array.from({ length: 20 }, (_, at) => [`zone_${at + 10}`, at]));
  const readings = ["01:30", "02:30", "03:30"].map((time) => ({
    plant_id: "berlin",
    device_id: "dryer",
    local_ts: `2025-10-26 ${time}`,
    signals,
  }));
  await service.api("POST", "/v1/telemetry/batches", readings);
  await signIn(page, service, "reader");
  await visit(page, "devices", { q: "dryer" });
  await expect(page.getByRole("row", { name: "dryer" })).toContainText(
    /Europe\/Berlin.*Silent for.*2025-10-26 03:30:00.*Not known/,
  );
  await page.getByRole("link", { name: "dryer" }).click();
  await expect(page.locator(".notice")).toContainText("From 2025-10-26 02:00:00 UTC+2 the next 1 h came twice");
  await expect(page.locator(".notice")).toContainText("for 1 reading, so it is assumed");
  await expect(page.getByText("1 pass assumed")).toBeVisible();

  await page.getByText("Choose signals: 8 of 20 shown").click();
  await page.getByLabel("zone_29", { exact: true }).check();
  await page.getByRole("button", { name: "Plot these" }).click();
  await expect(page.getByRole("img", { name: "zone_29 over time" })).toBeVisible();
});

test("the time since the last reading of a device that reports on change is shown as not confirmed", async ({
  page,
}) => {
  const readings = ["RUN", "STOP", "RUN", "STOP", "RUN"].map((machine_state, turn) => ({
    plant_id: "berlin",
    device_id: "saw",
    local_ts: `2025-05-06 06:${10 + turn * turn}`,
    machine_state,
  }));
  await service.api("POST", "/v1/telemetry/batches", readings);
  await signIn(page, service, "reader");
  await visit(page, "device", {
    plant_id: "berlin",
    device_id: "saw",
    from: "2025-05-06T04:00",
    to: "2025-05-06T08:00",
  });
  await expect(page.locator(".legend", { hasText: "RUN" })).toContainText("Held since the last reading, not confirmed");
  await expect(page.getByRole("img", { name: "machine_state over time" }).locator("rect.held")).toHaveCount(1);
});

test("among 500 devices, one is found at once, and a shift shows the worst first", async ({ page }) => {
  // Every half hour of the early shift. Press n makes a part less for each n, and press 7 has been silent for a day.
  const readings = Array.from({ length: 500 }, (_, press) =>
    Array.from({ length: 17 }, (_, turn) => ({
      plant_id: "milan",
      device_id: `press-${press}`,
      local_ts: new Date(Date.parse(`2025-05-0${press === 7 ? 5 : 6}T04:00Z`) + turn * 30 * MINUTE).toISOString(),
      machine_state: "RUN",
      made: Math.floor((turn * (480 - press / 2)) / 16),
    })),
  );
  await service.api("POST", "/v1/telemetry/batches", readings.flat());
  await signIn(page, service, "reader");
  await visit(page, "devices", { plant_id: "milan" });
  await page.getByRole("button", { name: "Next" }).click();
  await page.getByRole("link", { name: "press-57", exact: true }).click();
  await settled(page);
  await page.goBack();
  await expect(page.getByText("51 to 100 of 500")).toBeVisible();
  await page.getByLabel("Find a device").fill("SS-431");
  await page.keyboard.press("Enter");
  await expect(page.locator("tbody tr")).toHaveText([/press-431/]);

  await page.getByRole("link", { name: "Shift across the plant" }).click();
  await expect(page.getByText("2025-05-06 06:00:00 to 2025-05-06 14:00:00 in Europe/Rome, 8 h")).toBeVisible();
  const rows = page.locator("tbody tr");
  await expect(rows.nth(0).locator("td")).toHaveText(["press-7", "0%", "–", "0%", "0", "0", "–", "–", "8 h", "0%", ""]);
  await expect(rows.nth(1)).toContainText(/press-499\s*100%47.9%47.9%230/);
  await expect(figure(page, "Data coverage")).toHaveText("99.8%");
  await page.getByRole("button", { name: "OEE" }).click();
  await expect(rows.nth(0)).toContainText("press-0");
  const [download] = await Promise.all([
    page.waitForEvent("download"),
    page.getByRole("button", { name: "Download CSV" }).click(),
  ]);
  expect(
    readFileSync(await download.path(), "utf8")
      .trim()
      .split("\n"),
  ).toHaveLength(501);

  await visit(page, "shifts", { plant_id: "turin" });
  await expect(page.getByText("No device of turin has reported.")).toBeVisible();
});
