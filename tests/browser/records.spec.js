// The pages that a controller and an auditor read, also when a filter is bad or the service is not there.

import { readFileSync } from "node:fs";
import { expect, sharedService, signIn, test, visit } from "./support/fixtures.js";

/** @import { Page } from "@playwright/test" */

const service = sharedService(["serve"]);

test.beforeAll(async () => {
  await service.api("PUT", "/v1/policy", {
    nodes: { memphis: { trust_rank: 30, timezone: "America/Chicago" }, erp: { trust_rank: 20, timezone: "UTC" } },
    entities: { us: { fiscal_zone: "America/Chicago" }, de: { fiscal_zone: "Europe/Berlin" } },
  });
  const rows = [
    "sku_id,asn_id,event_type,source_node,event_ts,quantity,receiving_entity,amount,currency",
    "BOLT,A,receipt,memphis,2025-07-01 21:30:00,10,us,2.5,USD",
    "BOLT,A,receipt,erp,2025-07-02T02:30:00Z,10,us,2.5,USD",
    "NUT,A,receipt,memphis,2025-07-01 10:00:00,5,us,1.25,USD",
    "PIN,B,receipt,memphis,2025-07-01 10:00:00,7,de,,",
    "PIN,B,receipt,erp,2025-07-01T15:00:00Z,8,de,,",
  ];
  const headers = { authorization: `Bearer ${service.token("ingest")}`, "content-type": "text/csv" };
  await fetch(`${service.url}/v1/inventory/batches`, { method: "POST", headers, body: rows.join("\n") });
});

/**
 * @param {Page} page
 * @param {string} name The button's.
 */
async function download(page, name) {
  const [file] = await Promise.all([page.waitForEvent("download"), page.getByRole("button", { name }).click()]);
  return { name: file.suggestedFilename(), text: readFileSync(await file.path(), "utf8") };
}

test("the ledger has a count, totals and amounts, and downloads what is typed", async ({ page }) => {
  await signIn(page, service, "reader");
  await visit(page, "ledger");
  await page.getByLabel("Entity").selectOption("us");
  await expect(page.locator(".card", { hasText: "2 movements" }).locator("tbody tr")).toHaveText([
    "receipt2153.75 USD",
  ]);
  await page.getByLabel("SKU").fill("NUT");
  expect((await download(page, "Download CSV")).text.trim().split("\n")).toEqual([
    expect.stringContaining("fx_rate"),
    expect.stringContaining("NUT"),
  ]);
  await expect(page.getByRole("heading", { name: "1 movement", exact: true })).toBeVisible();
});

test("a signal leads to just what it counted", async ({ page }) => {
  await signIn(page, service, "analyst");
  await visit(page, "signals", { from: "2025-07-01", to: "2025-07-02" });
  await page.getByRole("row", { name: "Boundary duplicates" }).getByRole("link", { name: "Show the 1" }).click();
  await expect(page.locator("main:not([inert]) tbody tr")).toHaveText([
    /BOLT \/ A.*erp has a receipt of 10 on its 2025-07-02/,
  ]);
});

test("a period that ends before it starts is refused, and the form stays", async ({ page }) => {
  await signIn(page, service, "auditor");
  for (const [name, stem] of Object.entries({
    completeness: "",
    overview: "",
    signals: "",
    queue: "day_",
    ledger: "fiscal_day_",
    audit: "fiscal_day_",
  })) {
    await visit(page, name, { [`${stem}from`]: "2025-07-02", [`${stem}to`]: "2025-07-01" });
    await expect(page.getByRole("alert")).toContainText("2025-07-02 is after the period's end");
    await expect(page.locator(`.filters [type=date][name=${stem}from]`)).toHaveValue("2025-07-02");
    await expect(page.locator("main")).not.toContainText(/All is quiet|accounted for|query parameter/);
  }
});

test("the completeness download names its scope", async ({ page }) => {
  await signIn(page, service, "auditor", "tester", ["--entity", "de"]);
  await visit(page, "completeness");
  await page.getByLabel("From").fill("2025-01-01");
  const { name, text } = await download(page, "Download");
  expect(name).toBe("completeness-de-2025-01-01-to-now.json");
  expect(JSON.parse(text)).toMatchObject({ entities: ["de"], from: "2025-01-01", total: { received: 2 } });
});

test("the audit is searched by reason, entity and day of recording, and an entry opens at its title", async ({
  page,
}) => {
  await page.setViewportSize({ width: 1280, height: 800 });
  await signIn(page, service, "auditor");
  const filters = { entity: "de", failure_reason: "DUP_PAYLOAD_DIVERGENT" };
  await visit(page, "audit", { ...filters, recorded_to: "2025-12-31" });
  await expect(page.getByText("No entry matches")).toBeVisible();
  await visit(page, "audit", { ...filters, recorded_from: "2026-01-01" });
  await page.locator("[data-opens]").click();
  await expect(page.getByRole("heading", { name: "Audit entry" })).toBeInViewport();
  await expect(page.locator("dialog pre")).toContainText("sku_id,asn_id,event_type");
  await visit(page, "checkpoint");
  await expect(page.locator("main pre")).toContainText("curl --fail");
});

test("a service that hangs, or an answer that is not the service's, is said to be that", async ({ page }) => {
  await page.clock.install();
  await signIn(page, service, "auditor");
  await page.route("**/v1/audit/checkpoint", () => {});
  await Promise.all([
    page.waitForRequest("**/v1/audit/checkpoint"),
    page.getByRole("link", { name: "Checkpoint" }).click(),
  ]);
  await page.clock.fastForward(10_000);
  await expect(page.getByText("Still waiting for the service")).toBeVisible();
  await page.clock.fastForward(60_000);
  await expect(page.getByRole("alert")).toContainText("The service did not answer");
  await expect(page.getByText("Still waiting for the service")).toHaveCount(0);

  await page.route("**/v1/audit/checkpoint", (route) =>
    route.fulfill({ body: "<html>Sign in to the hotel's network" }),
  );
  await page.getByRole("button", { name: "Try again" }).click();
  await expect(page.getByRole("alert")).toContainText("What answered is not the service");
});

test("a download that breaks off saves nothing, and says so", async ({ page }) => {
  await signIn(page, service, "reader");
  await visit(page, "ledger");
  await page.evaluate(() => {
    const cut = new ReadableStream({
      start: (stream) => stream.enqueue(new TextEncoder().encode("movement_id,sku_id\n1,")),
      pull: (stream) => stream.error(new TypeError("network error")),
    });
    window.fetch = async () => new Response(cut);
  });
  let saved = 0;
  page.on("download", () => saved++);
  await page.getByRole("button", { name: "Download CSV" }).click();
  await expect(page.getByRole("status")).toContainText("Download CSV failed. The answer broke off before its end.");
  expect(saved).toBe(0);
});

test("a date alone is given no time of day, and a raw row has its file's header", async ({ page }) => {
  const header = "sku_id;asn_id;event_type;source_node;event_ts;quantity;receiving_entity";
  const rows = [header, "CAP;D;receipt;memphis;2025-08-20 11:00;96;us", "CAP;D;receipt;erp;2025-08-21;69,5;us"];
  const headers = { authorization: `Bearer ${service.token("ingest")}`, "content-type": "text/csv" };
  await fetch(`${service.url}/v1/inventory/batches`, { method: "POST", headers, body: rows.join("\n") });
  const [{ dlq_id }] = (await service.api("GET", "/v1/dlq?asn_id=D")).items;
  await signIn(page, service, "analyst");
  await visit(page, "dispute", { id: dlq_id });
  await expect(page.getByRole("img", { name: /The candidates/ })).toContainText("a date alone");
  await expect(page.locator("main")).not.toContainText(/05:00|h apart/);
  await expect(page.locator(".raw").first()).toHaveText(`${header}\n${rows[2]}`);
});
