import { expect, settled, sharedService, signIn, test, visit } from "./support/fixtures.js";

const MINUTE = 60_000;
/** Berlin's clocks go forward. */
const CHANGE = Date.parse("2025-03-30T01:00:00Z");
const MARKUP = `<b id="planted">`;

const service = sharedService(["serve"]);

test.beforeAll(() => service.api("PUT", "/v1/policy", { plants: { berlin: { timezone: "Europe/Berlin" } } }));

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
  await expect(heat.locator("rect.wash")).toHaveCount(1);
  await expect(page.locator(".legend", { hasText: "RUN" })).toContainText(MARKUP);
  await expect(page.locator("#planted")).toHaveCount(0);

  await page.getByRole("row", { name: "2025-03-30 04:20:00 30 min" }).click();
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
  await expect(page.getByText("+200 ppm", { exact: true })).toBeVisible();
  await settled(page);
  await page.keyboard.press("-");
  await expect(page.getByText("6 d, as means over 15m")).toBeVisible();
});
