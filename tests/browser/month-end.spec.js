import { readFileSync } from "node:fs";
import { expect, figure, settled, sharedService, signIn, test, visit } from "./support/fixtures.js";

const MARKUP = `<img src=x onerror=alert(1)>`;
const MAY = { entity: "us", period_end: "2025-05-31" };

const service = sharedService(["serve"]);

/**
 * @param {string} source_node
 * @param {string} asn_id
 * @param {string} event_ts
 */
const receipt = (source_node, asn_id, event_ts, quantity = 10) => ({
  source_node,
  asn_id,
  event_ts,
  quantity,
  sku_id: "NUT",
  event_type: "receipt",
});

/**
 * @param {import("@playwright/test").Page} page
 * @param {string} note
 */
async function confirm(page, note) {
  await page.getByLabel("Note for the audit").fill(note);
  await page.keyboard.press("Control+Enter");
  await expect(page.getByRole("dialog")).toHaveCount(0);
  await settled(page);
}

test.describe.configure({ mode: "serial" });

test.beforeAll(async () => {
  await service.api("PUT", "/v1/policy", {
    inventory: { default_entity: "us" },
    triage: { require_approval: true },
    nodes: {
      memphis: { trust_rank: 30, timezone: "America/Chicago" },
      erp: { trust_rank: 20, timezone: "UTC", confirms: ["receipt"], posting_lag_s: 259200 },
    },
    entities: { us: { fiscal_zone: "America/Chicago" } },
  });
  await service.api("POST", "/v1/inventory/batches", [
    receipt("memphis", "posted in June", "2025-05-31 21:00"),
    receipt("erp", "posted in June", "2025-06-02 09:00"),
    receipt("memphis", MARKUP, "2025-05-06 10:00", 30),
    receipt("memphis", "no date", "the sixth"),
  ]);
});

test("the catalog is uploaded, searched and edited, each change after a preview", async ({ page }) => {
  await signIn(page, service, "admin");
  await visit(page, "policy");
  const dialog = page.getByRole("dialog");
  /** @param {string} text */
  const upload = async (text) => {
    await dialog
      .getByLabel("File")
      .setInputFiles({ name: "p.csv", mimeType: "text/csv", buffer: Buffer.from(text, "latin1") });
    await dialog.getByRole("button", { name: "Preview" }).click();
  };
  await page.getByRole("button", { name: "Upload products" }).click();
  await upload("sku_id;uom;units.CS\nBOLT;EA;0");
  await expect(dialog.getByRole("alert")).toContainText("Line 2");
  await upload(`sku_id;uom;units.CS;aliases.memphis\nBOLT;EA;12;M-77\nM\u00fcller;EA;;${MARKUP}`);
  await expect(dialog).toContainText("2 added");
  await expect(dialog).toContainText("M\u00fcller");
  expect((await service.api("GET", "/v1/products")).items).toEqual([]);
  await dialog.getByRole("button", { name: "Save to the catalog" }).click();

  await expect(page.getByText("The catalog holds 2 products")).toBeVisible();
  await page.getByLabel("SKU or alias").fill("m-7");
  await page.keyboard.press("Enter");
  await expect(page.getByRole("button", { name: "M\u00fcller" })).toHaveCount(0);
  await page.getByRole("button", { name: "BOLT" }).click();
  await dialog.getByLabel("Other units").fill("CS = 24");
  await dialog.getByRole("button", { name: "Preview" }).click();
  await dialog.getByRole("button", { name: "Save to the catalog" }).click();
  await expect(dialog).toHaveCount(0);
  await expect(page.getByRole("row", { name: /BOLT/ })).toContainText("1 CS = 24 EA");
});

test("the close shows what is in the way, and each figure leads there", async ({ page }) => {
  await signIn(page, service, "admin,analyst", "ann");
  await visit(page, "close", MAY);
  await expect(figure(page, "Open entries")).toHaveText("1");
  await expect(figure(page, "Unfinished uploads")).toHaveText("0");
  await figure(page, "Breaks").click();
  await expect(page.getByRole("row", { name: /has not confirmed/ })).toContainText(MARKUP);
  await page.getByLabel("Select all that are shown").check();
  await page.getByRole("button", { name: "Accept with a note" }).click();
  await confirm(page, "free samples");
  await expect(page.getByText("No break matches")).toBeVisible();
  await page.getByLabel("Status").selectOption("accepted");
  await expect(page.getByText("free samples")).toBeVisible();

  await visit(page, "close", MAY);
  await expect(figure(page, "Breaks")).toHaveText("0");
  await page.getByRole("button", { name: "Close the period" }).click();
  await page.getByLabel("Close with 1 entry open").check();
  await confirm(page, "May is signed");
  await expect(page.getByRole("row", { name: /May is signed/ })).toContainText("ann");
});

test("the cut-off report and the tie-out show June's posting of May's receipt", async ({ page }) => {
  await signIn(page, service, "auditor");
  await visit(page, "close", MAY);
  await page.getByRole("link", { name: "Cut-off report" }).click();
  await expect(page.getByRole("row", { name: /Other period/ })).toContainText("2025-06-02 09:00");
  const download = page.waitForEvent("download");
  await page.getByRole("button", { name: "Download CSV" }).click();
  expect(readFileSync(await (await download).path(), "utf8")).toContain("2025-05-31 21:00");
  await visit(page, "tie-out", { ...MAY, node: "erp" });
  const cells = page.getByRole("table").first().getByRole("cell");
  await expect(cells).toHaveText(["receipt", "0", "+10", "0", "0", "0", "+30", "40"]);
});

test("a repair into the closed month, and its reopening, wait for a second person", async ({ page }) => {
  await service.api("POST", "/v1/inventory/batches", [receipt("memphis", "late", "2025-05-07 10:00", 5)]);
  const repair = await service.api("POST", "/v1/repairs", { filter: {}, override_closed: true, note: "it was missed" });
  await signIn(page, service, "admin,analyst", "ann");
  await visit(page, "approvals");
  await page.getByRole("link", { name: "Review it" }).click();
  await expect(page.getByText("This is what it would do")).toBeVisible();
  await page.getByRole("button", { name: "Approve and run" }).click();
  await expect(page.getByText("The repair is done")).toBeVisible();
  expect((await service.api("GET", `/v1/repairs/${repair.repair_id}`)).approved_by).toBe("ann");

  await visit(page, "close", MAY);
  await page.getByRole("button", { name: "Reopen days" }).click();
  await confirm(page, "one more was missed");
  await expect(page.getByRole("button", { name: "Withdraw" })).toBeVisible();
  await expect(page.getByRole("button", { name: "Approve" })).toHaveCount(0);
  await signIn(page, service, "admin", "bob");
  await visit(page, "close", MAY);
  await page.getByRole("button", { name: "Approve" }).click();
  await page.getByRole("dialog").getByRole("button", { name: "Reopen" }).click();
  await expect(page.getByRole("row", { name: /Reopened/ })).toContainText("approved by bob");
});
