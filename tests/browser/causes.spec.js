// Each proposal is applied from the overview, and its repair previewed and run.

import { expect, figure, sharedService, signIn, test, visit } from "./support/fixtures.js";

/** @import { Page } from "@playwright/test" */

const service = sharedService(["serve"]);
const SCANNED = "2025-07-01T15:00:00Z";

test.describe.configure({ mode: "serial" });

test.beforeAll(() =>
  service.api("PUT", "/v1/policy", {
    inventory: { default_entity: "us" },
    nodes: { memphis: { trust_rank: 30 }, erp: { trust_rank: 20 } },
    entities: { us: { fiscal_zone: "UTC" } },
    feeds: { sap: { columns: { event_type: "BWART" }, values: { event_type: { 601: "dispatch" } } } },
  }),
);

/**
 * One delivery for each ASN, of 10, 20, 30 and so on, as a node tells it.
 * @param {string[]} asns
 * @param {(quantity: number, at: number) => object} told
 */
const deliveries = (asns, told) =>
  asns.map((asn_id, at) => {
    const quantity = 10 * (at + 1);
    return { asn_id, event_type: "receipt", event_ts: SCANNED, quantity, uom: "EA", ...told(quantity, at) };
  });

/** @param {object[][]} accounts */
const send = (...accounts) => service.api("POST", "/v1/inventory/batches", accounts.flat());

/** @param {string} asn_id */
async function booked(asn_id) {
  /** @type {{ items: Api<"Booking">[] }} */
  const { items } = await service.api("GET", `/v1/inventory/movements?asn_id=${asn_id}`);
  return items.map(({ sku_id, quantity, uom }) => `${sku_id} ${quantity} ${uom}`);
}

/**
 * @param {Page} page
 * @param {number} clearing How many entries the preview must promise to clear.
 */
async function saveAndRepair(page, clearing) {
  await page.getByRole("button", { name: "Save and preview the repair" }).click();
  await expect(figure(page, "Entries that clear")).toHaveText(String(clearing));
  await page.getByRole("button", { name: "Run this repair" }).click();
  await page.getByLabel("Note").fill("as proposed");
  await page.getByRole("button", { name: "Run", exact: true }).click();
  await expect(page.getByText("The repair is done")).toBeVisible();
}

test("a lag is asked for by an analyst, and allowed by an admin", async ({ page }) => {
  const [asns, posted] = [
    ["L1", "L2", "L3"],
    ["2025-07-01T15:17:00Z", "2025-07-02T09:41:00Z", "2025-07-03T07:23:00Z"],
  ];
  await send(
    deliveries(asns, () => ({ sku_id: "BOLT", source_node: "memphis" })),
    deliveries(asns, (_, at) => ({ sku_id: "BOLT", source_node: "erp", event_ts: posted[at] })),
  );
  await signIn(page, service, "analyst");
  await page.getByRole("button", { name: "Ask an admin to allow the lag" }).click();
  await expect(page.getByRole("dialog")).toContainText("erp reports the same totals up to 1 d 16 h later");

  await signIn(page, service, "analyst,admin");
  await page.getByRole("button", { name: "Allow the lag" }).click();
  await expect(page.getByLabel("Posting lag in hours")).toHaveValue("48");
  await page.getByRole("button", { name: "Save and preview the repair" }).click();
  await expect(figure(page, "Entries that clear")).toHaveText("3");
  expect((await service.api("GET", "/v1/policy")).nodes.erp.posting_lag_s).toBe(172_800);

  // Whoever stops here finds the repair still on offer.
  await visit(page, "overview");
  await page.getByRole("link", { name: "Preview the repair" }).click();
  await page.getByRole("button", { name: "Run this repair" }).click();
  await page.getByLabel("Note").fill("the ERP posts later");
  await page.getByRole("button", { name: "Run", exact: true }).click();
  await expect(page.getByText("The repair is done")).toBeVisible();
  expect((await service.api("GET", "/v1/dlq/summary")).causes).toEqual([]);
});

test("a case size that rests on one delivery is added only when it is ticked", async ({ page }) => {
  const [asns, skus] = [
    ["C1", "C2", "C3"],
    ["NUT", "NUT", "<b id=planted>"],
  ];
  await send(
    deliveries(asns, (_, at) => ({ sku_id: skus[at], source_node: "memphis", uom: "CS" })),
    deliveries(asns, (cases, at) => ({ sku_id: skus[at], source_node: "erp", quantity: 12 * cases })),
  );
  await signIn(page, service, "analyst,admin");
  await page.getByRole("button", { name: "Add the case sizes" }).click();
  await expect(page.getByRole("dialog").locator("tbody tr")).toHaveText([`${skus[2]}1 CS = 12 EA`, "NUT1 CS = 12 EA"]);
  await saveAndRepair(page, 2);
  expect([await booked("C1"), await booked("C3")]).toEqual([["NUT 120 EA"], [`${skus[2]} 30 CS`]]);
});

test("a node's own ids are found although nothing waits, and the double bookings are withdrawn", async ({ page }) => {
  const [asns, own, known] = [
    ["A1", "A2", "A3"],
    ["M-77", "M-77", "M-78"],
    ["PIN", "PIN", "CLIP"],
  ];
  await send(
    deliveries(asns, (_, at) => ({ sku_id: own[at], source_node: "memphis" })),
    deliveries(asns, (_, at) => ({ sku_id: known[at], source_node: "erp" })),
  );
  await signIn(page, service, "analyst,admin");
  await expect(page.locator(".causes li").first()).toContainText("3 lines are booked twice with no dead letter");
  await page.getByRole("button", { name: "Add the product ids" }).click();
  await page.getByLabel("I have checked these").check();
  await saveAndRepair(page, 0);
  expect([await booked("A1"), await booked("A3")]).toEqual([["PIN 10 EA"], ["CLIP 30 EA"]]);
});

test("codes are mapped, reversed and skipped", async ({ page }) => {
  await send(deliveries(["K1"], () => ({ sku_id: "CAP", source_node: "memphis" })));
  const [usual] = deliveries(["K1"], () => ({ sku_id: "CAP", source_node: "erp", event_type: undefined }));
  const rows = ["101", "102", "101", "321"].map((BWART, at) => ({ ...usual, BWART, event_id: `row ${at}` }));
  await service.api("POST", "/v1/inventory/batches?feed=sap", rows);
  await signIn(page, service, "analyst,admin");
  await page.getByRole("button", { name: "Map the codes" }).click();
  await expect(page.getByLabel("Value of 101")).toHaveValue("receipt");
  await page.getByLabel("What 102 does").selectOption("Reverses");
  await page.getByLabel("What 321 does").selectOption("Is no movement");
  await page.getByRole("button", { name: "Save and preview the repair" }).click();
  await expect(page.getByRole("alert")).toContainText("Say what the code 102 stands for");
  await page.getByLabel("Value of 102").fill("receipt");
  await saveAndRepair(page, 4);
  expect(await booked("K1")).toEqual(["CAP 10 EA"]);
});

test("a double booking that the small sample misses still shows on Overview and before a close", async ({ page }) => {
  const ordinary = ["memphis", "erp"].map((source_node) =>
    deliveries(
      Array.from({ length: 60 }, (_, at) => `${source_node} ${at}`),
      () => ({ sku_id: "PIN", source_node }),
    ),
  );
  await send(...ordinary);
  await send(
    deliveries(["R1"], () => ({ sku_id: "M-99", source_node: "memphis" })),
    deliveries(["R1"], () => ({ sku_id: "RIVET", source_node: "erp" })),
  );
  expect(JSON.stringify(await service.api("GET", "/v1/dlq/summary"))).not.toContain("M-99");

  await signIn(page, service, "analyst,admin");
  const doubles = page.locator(".card", { hasText: "Lines that are booked twice" });
  await expect(doubles).toContainText("M-99 for RIVET");
  await visit(page, "close");
  await expect(page.getByLabel("Close through")).toHaveValue("2025-07-31");
  await doubles.getByRole("button", { name: "Add the product ids" }).click();
  await page.getByLabel("I have checked these").check();
  await saveAndRepair(page, 0);
  expect(await booked("R1")).toEqual(["RIVET 10 EA"]);
});
