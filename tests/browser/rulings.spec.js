// A ruling is shown before it is made, and the page then says what it did.

import { confirm, expect, settled, sharedService, signIn, test, visit } from "./support/fixtures.js";

/** @import { Page } from "@playwright/test" */

const POLICY = {
  inventory: { default_entity: "us" },
  nodes: { memphis: { trust_rank: 30, timezone: "America/Chicago" }, erp: { trust_rank: 20, timezone: "UTC" } },
  entities: { us: { fiscal_zone: "America/Chicago" } },
};

const service = sharedService(["serve"]);

test.beforeEach(() => service.api("PUT", "/v1/policy", POLICY));

/**
 * Sends each report in a batch of its own.
 * @param {string} sku_id
 * @param {[node: string, quantity: number, more?: object][]} reports
 * @returns {Promise<string>} The dead letter of the last.
 */
async function send(sku_id, ...reports) {
  let id = "";
  for (const [source_node, quantity, more] of reports) {
    const usual = { sku_id, asn_id: "A", event_type: "receipt", event_ts: "2025-07-01T15:00:00Z", uom: "EA" };
    const { results } = await service.api("POST", "/v1/inventory/batches", [
      { ...usual, source_node, quantity, ...more },
    ]);
    id = results[0].dlq_id;
  }
  return id;
}

/**
 * @param {string} sku_id
 * @param {string} asn_id
 */
const miscount = (sku_id, asn_id = "A") => send(sku_id, ["memphis", 100, { asn_id }], ["erp", 90, { asn_id }]);

/** @param {string} sku_id */
async function booked(sku_id) {
  /** @type {{ items: Api<"Movement">[] }} */
  const { items } = await service.api("GET", `/v1/inventory/movements?sku_id=${sku_id}`);
  return items.map((it) => `${it.quantity} ${it.event_ts}`).sort();
}

/** @param {Page} page */
const preview = (page) => page.getByRole("region", { name: "Effect on the ledger" });

test("the dialog shows the effect first, and the resolved entry shows who is booked now", async ({ page }) => {
  const id = await miscount("PICK");
  await signIn(page, service, "analyst");
  await visit(page, "dispute", { id });
  await page.getByRole("button", { name: "Book separately" }).click();
  await expect(preview(page).getByRole("row").nth(1)).toHaveText(/2025-07-01usreceipt\+1\+90 EA/);
  await page.keyboard.press("Escape");
  await page.getByRole("button", { name: "Pick a winner" }).click();
  await page.getByRole("radio", { name: "erp receipt of 90 EA" }).check();
  await expect(preview(page)).toContainText("−10 EA");
  expect(await booked("PICK")).toEqual(["100 2025-07-01T15:00:00Z"]);
  await confirm(page, "recounted");
  await expect(page.getByRole("status")).toContainText("1 entry resolved, 1 booking changed");
  await expect(page.getByRole("heading", { name: "erp Booked" })).toBeVisible();
  await expect(page.getByRole("heading", { name: "memphis Not booked" })).toBeVisible();
});

test("a correction that leaves the entry open says so, before and after", async ({ page }) => {
  const id = await miscount("STILL");
  await signIn(page, service, "analyst");
  await visit(page, "dispute", { id });
  await page.getByRole("button", { name: "Correct fields" }).click();
  await page.getByLabel("quantity").fill("95");
  await expect(preview(page)).toContainText("1 entry stays open");
  await confirm(page, "recounted");
  await expect(page.getByRole("status")).toContainText(`Still open: entry ${id}`);
  await expect(page.getByRole("status")).not.toContainText("resolved");
});

test("a day skew offers no winner, and a late report's advice does", async ({ page }) => {
  const skew = await send(
    "SKEW",
    ["memphis", 5, { event_type: "dispatch", event_ts: "2025-07-09T15:00:00Z" }],
    ["erp", 5],
  );
  const late = await send("LATE", ["memphis", 441], ["memphis", 441, { event_ts: "2025-07-01T12:00:00Z" }]);
  await signIn(page, service, "analyst");
  await visit(page, "dispute", { id: skew });
  await expect(page.getByRole("button", { name: "Book separately" })).toBeVisible();
  await expect(page.getByRole("button", { name: /Pick a winner|This one is right/ })).toHaveCount(0);
  await visit(page, "dispute", { id: late });
  await expect(page.locator("main")).toContainText("booked already, pick a winner");
});

test("a repeated hour is settled by choosing an instant, or by pasting it as it is printed", async ({ page }) => {
  await signIn(page, service, "analyst");
  for (const way of ["CHOSEN", "PASTED"]) {
    await visit(page, "dispute", { id: await send(way, ["memphis", 1, { event_ts: "2025-11-02 01:30:00" }]) });
    const printed = await page.locator("dt:text('Either of') + dd div").last().innerText();
    await page.getByRole("button", { name: "Correct fields" }).click();
    if (way === "CHOSEN") await page.getByRole("radio", { name: "The second time" }).check();
    else await page.getByLabel("event_ts").fill(printed);
    await confirm(page, "the gate's log");
    await expect(page.getByText("Resolved by tester")).toBeVisible();
    expect(await booked(way)).toEqual(["1 2025-11-02T07:30:00Z"]);
  }
});

test("the queue shows quantities, counts under any filter, and keeps a range of ticks and the note", async ({
  page,
}) => {
  const ids = [];
  for (const asn of ["A", "B", "C", "D"]) ids.push(await miscount("TICKS", asn));
  await signIn(page, service, "analyst");
  await visit(page, "queue", { sku_id: "TICKS", partner: "erp" });
  await expect(page.getByRole("heading", { name: "4 open entries" })).toBeVisible();
  await expect(page.locator("tbody tr").first().locator("mark")).toHaveText(["90 EA", "100 EA"]);
  await page.getByLabel(`Select entry ${ids[0]}`).click();
  await page.getByLabel(`Select entry ${ids[2]}`).click({ modifiers: ["Shift"] });
  await page.getByRole("link", { name: ids[3], exact: true }).click();
  await expect(page.locator("main:not([inert]) h1")).toContainText("Entry");
  await page.goBack();
  await expect(page.getByText("3 selected")).toBeVisible();

  await page.getByRole("button", { name: "Discard" }).click();
  await expect(preview(page)).toContainText("3 reports are discarded");
  const { revision } = await service.api("GET", `/v1/dlq/${ids[0]}`);
  await service.api("POST", `/v1/dlq/${ids[0]}/resolution`, { revision, action: "discard", note: "first" });
  await confirm(page, "test traffic");
  await page.getByRole("button", { name: "Show what is there now" }).click();
  await expect(page.getByText("2 selected")).toBeVisible();
  await settled(page);
  await page.getByRole("button", { name: "Discard" }).click();
  await expect(page.getByLabel("Note")).toHaveValue("test traffic");
});

test("proposals are listed, withdrawn, rejected and approved together", async ({ page }) => {
  await service.api("PUT", "/v1/policy", { ...POLICY, triage: { require_approval: true } });
  const ids = [];
  for (const asn of ["A", "B", "C", "D"]) ids.push(await miscount("FOUR", asn));
  await signIn(page, service, "analyst", "first");
  await visit(page, "queue", { sku_id: "FOUR" });
  await page.getByLabel("Select all").check();
  await page.getByRole("button", { name: "Pick a winner" }).click();
  await page.getByRole("radio", { name: "erp" }).check();
  await service.api("PUT", "/v1/policy", POLICY);
  await confirm(page, "recounted");
  await expect(page.getByRole("status")).toContainText("4 rulings proposed");
  await visit(page, "dispute", { id: ids[0] });
  await page.getByRole("button", { name: "Withdraw" }).click();
  await confirm(page, "not this one");
  await expect(page.getByRole("status")).toContainText("1 proposal withdrawn");

  await signIn(page, service, "analyst", "second");
  await visit(page, "approvals");
  await page.getByLabel(`Select entry ${ids[1]}`).check();
  await page.getByRole("button", { name: "Reject" }).click();
  await confirm(page, "the dock disagrees");
  await expect(page.locator("main:not([inert]) [data-opens]")).toHaveText(ids.slice(2));
  await page.getByLabel("Select all").check();
  await page.getByRole("button", { name: "Approve" }).click();
  await expect(preview(page)).toContainText("−20 EA");
  await page.getByRole("dialog").getByRole("button", { name: "Approve" }).click();
  await expect(page.getByText("Nothing waits for approval")).toBeVisible();
  expect((await booked("FOUR")).map((it) => parseInt(it))).toEqual([100, 100, 90, 90]);
});

test("two accounts stand side by side with their totals, and a mistaken ruling is taken back", async ({ page }) => {
  const id = await send("SUMS", ["memphis", 100], ["erp", 60.1, { event_id: "a" }], ["erp", 30.2, { event_id: "b" }]);
  await signIn(page, service, "analyst,auditor");
  await visit(page, "dispute", { id });
  await expect(page.locator(".total")).toHaveText([/^90.3 EA\sin 2 reports/, /^100 EA\sin 1 report/]);
  await page.keyboard.press("1");
  await confirm(page, "the invoices agree");
  await expect(page.getByText("Resolved by tester")).toBeVisible();
  await page.getByRole("link", { name: "Explain" }).last().click();
  await expect(page.locator(".card", { hasText: "Why it is booked so" })).toContainText("picked by tester");

  await page.goBack();
  await page.getByRole("button", { name: "Reopen" }).click();
  await expect(preview(page)).toContainText("+9.7 EA");
  await confirm(page, "the wrong side");
  await expect(page.getByText("Reopened by tester")).toBeVisible();
  expect(await booked("SUMS")).toEqual(["100 2025-07-01T15:00:00Z"]);
  await page.getByRole("link", { name: "Go to entry" }).click();
  await expect(page.getByRole("button", { name: "Pick a winner" })).toBeVisible();
});

test("a mistaken ruling on a reading is taken back", async ({ page }) => {
  const cycle = { plant_id: "p", device_id: "oven", local_ts: "2025-07-01T15:00:00Z", sequence_id: 1 };
  const versions = [1, 2].map((heat) => ({ ...cycle, heat }));
  const { results } = await service.api("POST", "/v1/telemetry/batches", versions);
  const heat = async () => (await service.api("GET", "/v1/telemetry/readings?plant_id=p")).items[0].signals.heat;
  await signIn(page, service, "analyst");
  await visit(page, "dispute", { id: results[1].dlq_id });
  await page.keyboard.press("1");
  await confirm(page, "the second is right");
  await expect(page.getByText("Resolved by tester")).toBeVisible();
  expect(await heat()).toBe(2);

  await page.getByRole("button", { name: "Reopen" }).click();
  await expect(preview(page)).toContainText("1 entry opens");
  await confirm(page, "the wrong one");
  await expect(page.getByText("Reopened by tester")).toBeVisible();
  expect(await heat()).toBe(1);
  await page.getByRole("link", { name: "Go to entry" }).click();
  await expect(page.getByRole("button", { name: "Pick a winner" })).toBeVisible();
});

test("on a closed day a ruling is refused in plain words, and the difference goes into the open period", async ({
  page,
}) => {
  const june = { event_ts: "2025-06-10T15:00:00Z" };
  await send("CLOSED", ["erp", 100, june]);
  await service.api("POST", "/v1/inventory/closings", { entity: "us", closed_through: "2025-06-30", note: "June" });
  const id = await send("CLOSED", ["memphis", 104, june]);
  await signIn(page, service, "analyst");
  await visit(page, "dispute", { id });
  await page.keyboard.press("1");
  await expect(preview(page)).toContainText("That takes the override for closed periods");
  await page.keyboard.press("Escape");
  await page.getByRole("button", { name: "Book in the open period" }).click();
  await expect(preview(page).getByRole("row").nth(1)).toHaveText(/2025-07-01usreceipt\+1\+4 EA/);
  await page.getByLabel("A further movement").check();
  await expect(preview(page).getByRole("row").nth(1)).toHaveText(/\+104 EA/);
  await page.getByLabel("The movement that is booked").check();
  await expect(preview(page).getByRole("row").nth(1)).toHaveText(/\+1\+4 EA/);
  await confirm(page, "recounted");
  await expect(page.getByText("Resolved by tester")).toBeVisible();
  await visit(page, "ledger", { sku_id: "CLOSED" });
  await expect(page.locator("main")).toContainText("occurred on 2025-06-10");
});
