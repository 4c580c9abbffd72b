// From an empty service to a first booking, through the policy's forms.

import { expect, settled, sharedService, signIn, test, visit } from "./support/fixtures.js";

/** @import { Page } from "@playwright/test" */

const service = sharedService(["serve"]);

test.describe.configure({ mode: "serial" });

test.beforeEach(async ({ page }) => {
  await signIn(page, service, "admin,analyst");
  await visit(page, "policy");
});

/**
 * @param {Page} page
 * @param {string} opener
 * @param {Record<string, string>} values By label.
 */
async function fillIn(page, opener, values) {
  await page.getByRole("button", { name: opener, exact: true }).click();
  for (const [label, value] of Object.entries(values)) await page.getByLabel(label, { exact: true }).fill(value);
}

/** @param {Page} page */
async function save(page) {
  await page.getByRole("button", { name: "Save" }).click();
  await expect(page.getByRole("dialog")).toHaveCount(0);
  await settled(page);
}

/**
 * Types into the field that has the focus, and into those after it.
 * @param {Page} page
 * @param {string[]} values
 */
async function tabThrough(page, ...values) {
  for (const value of values) {
    await page.keyboard.type(value);
    await page.keyboard.press("Tab");
  }
}

const stored = () => service.api("GET", "/v1/policy");

test("entities, nodes, plants, feeds and approval are set up in forms", async ({ page }) => {
  await fillIn(page, "Add an entity", { Name: "us", "Fiscal zone": "America/Chicago" });
  await save(page);
  await fillIn(page, "Add a node", {
    Name: "erp",
    "Trust rank": "20",
    "Receiving entity": "us",
    "Posting lag, seconds": "259200",
    Confirms: "receipt",
  });
  await expect(page.getByRole("dialog")).toContainText("3 d");
  await page.getByRole("button", { name: "Add to Trust by event type" }).click();
  await tabThrough(page, "dispatch", "35");
  await save(page);
  await fillIn(page, "Add a plant", { Name: "berlin", Timezone: "Europe/Berlin" });
  await page.getByRole("button", { name: "Add to Shifts" }).click();
  await tabThrough(page, "night", "22:00", "06:00");
  await save(page);
  await fillIn(page, "Add a feed", { Name: "sap" });
  await page.getByRole("button", { name: "Add to Columns" }).click();
  await tabThrough(page, "event_ts", "BUDAT\nCPUTM");
  await save(page);
  await fillIn(page, "Edit Approval", {});
  await page.getByLabel("Require approval").selectOption("Yes");
  await save(page);

  const { entities, nodes, plants, feeds, triage } = await stored();
  expect({ entities, nodes, plants, feeds, triage }).toEqual({
    entities: { us: { fiscal_zone: "America/Chicago" } },
    nodes: {
      erp: {
        trust_rank: 20,
        receiving_entity: "us",
        posting_lag_s: 259200,
        confirms: ["receipt"],
        trust_by_event_type: { dispatch: 35 },
      },
    },
    plants: { berlin: { timezone: "Europe/Berlin", shifts: [{ name: "night", start: "22:00", end: "06:00" }] } },
    feeds: { sap: { columns: { event_ts: ["BUDAT", "CPUTM"] } } },
    triage: { require_approval: true },
  });
  await expect(page.getByRole("row", { name: /^erp/ })).toContainText("dispatch: 35");
});

test("every setting of the OpenAPI document has a field", async ({ page }) => {
  const { schemas } = (await service.api("GET", "/openapi.json")).components;
  const openers = {
    inventory: "Edit Matching",
    triage: "Edit Approval",
    nodes: "Add a node",
    entities: "Add an entity",
    plants: "Add a plant",
    feeds: "Add a feed",
    slow_clock: "Edit Slow clock",
  };
  expect(Object.keys(openers).sort()).toEqual(Object.keys(schemas.Policy.properties).sort());
  for (const [section, opener] of Object.entries(openers)) {
    const { additionalProperties, items, ...own } = schemas.Policy.properties[section];
    const { $ref } = additionalProperties ?? items ?? own;
    await visit(page, "policy", { section });
    await fillIn(page, opener, {});
    if (items) await page.getByRole("button", { name: "Add to" }).click();
    const fields = page.locator("dialog .settings").first().locator("> *");
    await expect(fields).toHaveCount(Object.keys(schemas[$ref.split("/").at(-1)].properties).length);
  }
});

test("a mistake is named by its field, a name is not taken twice, and Esc does not lose edits", async ({ page }) => {
  await fillIn(page, "Add a node", { Name: "erp", "Trust rank": "1", Timezone: "Mars/Olympus" });
  await page.getByRole("button", { name: "Save" }).click();
  await expect(page.getByRole("alert")).toContainText("“erp” is in the policy already");
  await page.getByLabel("Name").fill("wms");
  await page.getByRole("button", { name: "Save" }).click();
  await expect(page.getByRole("alert")).toContainText(/Timezone: .*Mars\/Olympus/);
  await page.keyboard.press("Escape");
  await page.keyboard.press("Escape");
  await page.getByRole("button", { name: "Keep editing" }).click();
  await expect(page.getByLabel("Name")).toHaveValue("wms");
});

test("edits can be added to what another admin saved meanwhile, and the versions can be compared", async ({ page }) => {
  await fillIn(page, "Edit erp", { "Trust rank": "25" });
  const policy = await stored();
  await service.api("PUT", "/v1/policy", { ...policy, nodes: { erp: { ...policy.nodes.erp, timezone: "UTC" } } });
  await page.getByRole("button", { name: "Save" }).click();
  await expect(page.getByRole("alert")).not.toContainText("If-Match");
  await page.getByRole("button", { name: "Add my edits to that version" }).click();
  await expect(page.getByRole("dialog")).toHaveCount(0);
  expect((await stored()).nodes.erp).toEqual({ ...policy.nodes.erp, trust_rank: 25, timezone: "UTC" });

  await page.getByRole("link", { name: "Earlier versions" }).click();
  await expect(page.locator("main:not([inert]) tbody tr")).toHaveText(["nodes.erp.trust_rank2025"]);
  await visit(page, "versions", { version: "2" });
  await expect(page.locator("main pre")).toContainText('"trust_rank": 20');
});

test("a save that fails after its dialog has closed is still told", async ({ page }) => {
  /** @type {(value: null) => void} */
  let resolve = () => {};
  const closed = new Promise((done) => (resolve = done));
  await page.route("**/v1/policy", async (route) =>
    route.request().method() === "PUT" ? closed.then(() => route.abort()) : route.continue(),
  );
  await fillIn(page, "Edit erp", { "Trust rank": "26" });
  await page.getByRole("button", { name: "Save" }).click();
  await page.keyboard.press("Escape");
  await page.getByRole("button", { name: "Discard them" }).click();
  await expect(page.locator("dialog")).toHaveCount(0);
  resolve(null);
  await expect(page.getByRole("status")).toContainText("Save failed. The service did not answer.");
});

test("a zone can still be put right when the policy has a Windows name or another wrong zone", async ({ page }) => {
  /** @param {string} timezone */
  const setZone = (timezone) =>
    service.api("PUT", "/v1/policy", {
      inventory: { default_entity: "jp" },
      entities: { jp: { fiscal_zone: "Asia/Tokyo" } },
      nodes: { osaka: { trust_rank: 30, timezone }, erp: { trust_rank: 20, timezone: "UTC" } },
    });
  await setZone("W. Europe Standard Time");
  const reports = Array.from({ length: 12 }, (_, sku) => ({
    sku_id: `S${sku}`,
    asn_id: "A",
    event_type: "receipt",
    quantity: 1,
  })).flatMap((line) => [
    { ...line, source_node: "osaka", event_ts: "2025-07-01 12:00:00" },
    { ...line, source_node: "erp", event_ts: "2025-07-01T03:00:00Z" },
  ]);
  await service.api("POST", "/v1/inventory/batches", reports);
  await visit(page, "overview", { from: "2025-07-01" });
  await expect(page.getByRole("button", { name: "Put the zone right" })).toBeVisible();
  await expect(page.getByRole("link", { name: "Show entries" })).toHaveAttribute("href", /day_from=2025-07-01/);
  await setZone("Asia/Shanghai");
  await visit(page, "queue");
  await expect(page.getByRole("button", { name: "Put the zone right" })).toBeVisible();
});
