// An integrator's job: a partner's workbook, from the drop to the register.

import { readFileSync } from "node:fs";
import { join } from "node:path";
import axe from "axe-core";
import { expect, figure, settled, sharedService, signIn, test, visit } from "./support/fixtures.js";

/** @import { Page } from "@playwright/test" */

const MARKUP = "<img src=x onerror=alert(1)>";
const WORKBOOK = join(import.meta.dirname, "../fixtures/workbooks/receipts.xlsx");
const LIST = `Materialbelege
Artikel;Schein;Art;Datum;Zeit;Menge
${MARKUP};L1;101;01.07.2025;08:15;20
417;L1;102;01.07.2025;09:00;2,5
417;L1;321;01.07.2025;09:30;7
418;L1;101;gestern;09:30;1
`;
const POLICY = {
  inventory: { default_entity: "de" },
  nodes: { hamburg: { trust_rank: 30, timezone: "Europe/Berlin" } },
  entities: { de: { fiscal_zone: "Europe/Berlin" } },
  feeds: { list: { constants: { event_type: "receipt", source_node: "hamburg" }, expected_every_s: 1 } },
};

const service = sharedService(["serve"]);

test.beforeAll(() => service.api("PUT", "/v1/policy", POLICY));

/**
 * Makes a choice, and waits until the page has been drawn from it.
 * @param {Page} page
 * @param {string} name
 * @param {string} value
 */
async function choose(page, name, value) {
  const control = page.locator(`[name="${name}"]`);
  const before = await control.elementHandle();
  if (await control.evaluate((it) => it.tagName === "SELECT")) await control.selectOption(value);
  else await control.fill(value).then(() => control.blur());
  await before?.waitForElementState("hidden");
}

/** @param {Page} page */
async function expectAccessible(page) {
  await page.evaluate(axe.source);
  /** @type {import("axe-core").AxeResults} */
  const { violations } = await page.evaluate("axe.run({ runOnly: ['wcag2a', 'wcag2aa'] })");
  expect(violations.map(({ id, nodes }) => `${id}: ${nodes[0].html}`)).toEqual([]);
}

test("a partner's list is mapped by choosing, tried, saved as a feed and sent", async ({ page }) => {
  await page.emulateMedia({ reducedMotion: "reduce" });
  await signIn(page, service, "ingest,analyst,admin");
  await visit(page, "upload");
  await page
    .locator("[type=file]")
    .setInputFiles({ name: "mb51.csv", mimeType: "text/csv", buffer: Buffer.from(LIST) });
  await expect(page.getByText("The file cannot be read this way")).toBeVisible();
  for (const [name, value] of [
    ["column sku_id", " Artikel"],
    ["column asn_id", " Schein"],
    ["column event_type", " Art"],
    ["column source_node", "constant"],
    ["constant source_node", "hamburg"],
    ["column event_ts", " Datum"],
    ["time", " Zeit"],
    ["column quantity", " Menge"],
    ["event_type for 101", "receipt"],
    ["event_type for 102", "receipt"],
    ["Rows with Art 102", "negate_when"],
    ["Rows with Art 321", "skip_when"],
  ]) {
    await choose(page, name, value);
  }
  const rows = page.locator(".card", { hasText: "The first rows" }).locator("tbody tr");
  await expect(rows).toContainText([MARKUP, "-2,5", "Skipped: the feed skips rows whose Art", "gestern"]);

  await page.getByRole("button", { name: "Try it" }).click();
  await expect(page.locator(".card", { hasText: "Dry run" }).locator("tbody tr").first()).toContainText(
    "2025-07-01 06:15:00",
  );
  await expect(figure(page, "Dead lettered")).toHaveText("1");
  await expect(page.getByRole("button", { name: /^Send/ })).toHaveCount(0);
  await expectAccessible(page);
  await page.getByLabel("Name of the feed").fill("list");
  await page.getByRole("button", { name: "Save the feed" }).click();
  await expect(page.getByRole("alert")).toContainText("A feed of that name exists");
  await page.getByLabel("Name of the feed").fill("sap");
  await page.getByRole("button", { name: "Save the feed" }).click();

  const send = page.getByRole("button", { name: "Send 3 records" });
  await expect(send).toBeVisible();
  expect((await service.api("GET", "/v1/inventory/movements")).items).toEqual([]);
  expect((await service.api("GET", "/v1/policy")).feeds.sap).toMatchObject({
    columns: { event_ts: ["Datum", "Zeit"] },
    negate_when: { Art: ["102"] },
  });
  await send.click();
  await page.getByRole("link", { name: "See its rows" }).click();
  await expect(page.locator("h1")).toContainText("mb51.csv");
  await settled(page);
  await expect(page.locator(".card", { hasText: "Skipped rows" })).toContainText("417;L1;321");
  await page.getByLabel("Outcome").selectOption("DEAD_LETTERED");
  await expect(page.locator(".card", { hasText: "outcomes on arrival" }).locator("tbody tr")).toHaveText([/gestern/]);
  await expectAccessible(page);

  const { feeds } = await service.api("GET", "/v1/policy");
  const sap = {
    ...feeds.sap,
    skip_when: {},
    values: { event_type: { 101: "receipt", 102: "receipt", 321: "transfer" } },
  };
  await service.api("PUT", "/v1/policy", { ...POLICY, feeds: { ...feeds, sap } });
  await page.getByRole("button", { name: "Try them under today's feed" }).click();
  await page.getByRole("button", { name: "Take in 1 row" }).click();
  await expect(page.getByRole("link", { name: /skipped rows of batch/ })).toBeVisible();
});

test("a sender drops a workbook through a saved feed, and the register gives it back", async ({ page }) => {
  await signIn(page, service, "ingest", "partner");
  await visit(page, "upload");
  const dataTransfer = await page.evaluateHandle(
    (bytes) => {
      const dropped = new DataTransfer();
      dropped.items.add(new File([new Uint8Array(bytes)], "receipts.xlsx"));
      return dropped;
    },
    [...readFileSync(WORKBOOK)],
  );
  await page.locator(".drop-zone").dispatchEvent("drop", { dataTransfer });
  await choose(page, "feedName", "list");
  await page.getByRole("button", { name: "Try it" }).click();
  await page.getByRole("button", { name: "Send 3 records" }).click();
  await expect(page.getByText("is in")).toBeVisible();

  await visit(page, "uploads");
  await expect(page.locator(".card", { hasText: "Newest first" }).locator("tbody tr")).toHaveText([
    /receipts.xlsx.*partner/,
  ]);
  await page.getByRole("link", { name: "receipts.xlsx" }).click();
  const download = page.waitForEvent("download");
  await page.getByRole("button", { name: "Download the file" }).click();
  expect(readFileSync(await (await download).path())).toEqual(readFileSync(WORKBOOK));
});

test("a silent feed shows among the signals and leads to its uploads", async ({ page }) => {
  await expect.poll(async () => (await service.api("GET", "/v1/feeds")).items[0].silent).toBe(true);
  await signIn(page, service, "reader");
  await visit(page, "signals");
  await page.getByRole("link", { name: "Its uploads" }).click();
  await expect(page.locator(".card", { hasText: "Expected feeds" })).toContainText("Silent");
});
