// The analyst's job, on the demo's data: the policy has only ranks and zones, and one zone is wrong.

import { readFileSync } from "node:fs";
import axe from "axe-core";
import { confirm, expect, figure, grouped, settled, sharedService, signIn, test, visit } from "./support/fixtures.js";

const demo = sharedService(["demo", "--reports", "6000"]);

test.describe.configure({ mode: "serial" });

test("the demo's link signs in and leaves no token in the address or the history", async ({ page, context }) => {
  const [link, token] = /http\S+#token=(\S+)/.exec(demo.printed()) ?? [""];
  await page.goto(link);
  await settled(page);
  await expect(page).toHaveURL(`${demo.url}/console#/overview`);
  const { entries } = await (await context.newCDPSession(page)).send("Page.getNavigationHistory");
  expect(entries.map(({ url }) => url).join()).not.toContain(token);
});

test("an analyst who is no admin is told what to ask for", async ({ page }) => {
  await signIn(page, demo, "analyst");
  await page.getByRole("button", { name: "Ask an admin to fix the zone" }).first().click();
  await expect(page.getByRole("dialog")).toContainText(/node wms-osaka .* probably Asia\/Tokyo/);
});

test("a zone is not saved over someone else's change to the policy", async ({ page }) => {
  await signIn(page, demo, "analyst,admin");
  await page.getByRole("button", { name: "Put the zone right" }).first().click();
  const policy = await demo.api("GET", "/v1/policy");
  await demo.api("PUT", "/v1/policy", { ...policy, inventory: { ...policy.inventory, max_transit_days: 61 } });
  await page.getByRole("button", { name: "Save" }).click();
  await expect(page.getByRole("alert")).toContainText("Someone else changed this first");
  expect((await demo.api("GET", "/v1/policy")).nodes["wms-osaka"].timezone).toBe("Europe/Amsterdam");
});

test("an analyst sees the cause, puts the zone right, previews the repair, runs it and sees the queue fall", async ({
  page,
}) => {
  const before = (await demo.api("GET", "/v1/dlq/summary")).total;
  await signIn(page, demo, "analyst,admin", "night-shift");
  await expect(figure(page, "Open dead letters")).toHaveText(grouped(before));
  await expect(page.locator(".causes")).toContainText(
    /wms-osaka is 7 h .*after .* fit UTC\+9, and the policy says Europe\/Amsterdam/,
  );

  await page.getByRole("button", { name: "Put the zone right" }).first().click();
  await expect(page.getByLabel("Time zone")).toHaveValue("Asia/Tokyo");
  // The console reads an answer as a stream, and the browser then keeps no copy for the test.
  /** @type {Promise<Api<"RepairPreview">>} */
  const previewed = new Promise((resolve) => {
    page.route(/dry_run=true/, async (route) => {
      const response = await route.fetch();
      resolve(await response.json());
      await route.fulfill({ response });
    });
  });
  await page.getByRole("button", { name: "Save and preview the repair" }).click();
  const { preview_id, counts } = await previewed;
  await expect(figure(page, "Entries that clear")).toHaveText(grouped(counts.entries_cleared));
  await expect(page.getByRole("img", { name: "Change in booked quantity" }).locator(".bar").first()).toBeVisible();
  expect((await demo.api("GET", "/v1/dlq/summary")).total).toBe(before);

  await page.getByRole("button", { name: "Run this repair" }).click();
  await page.getByLabel("Note").fill("Osaka was set to Amsterdam");
  const started = page.waitForRequest((request) => request.url().endsWith("/v1/repairs"));
  await page.getByRole("button", { name: "Run", exact: true }).click();
  expect((await started).postDataJSON()).toMatchObject({ preview_id, filter: { source_node: "wms-osaka" } });
  await expect(page.getByText("The repair is done")).toBeVisible({ timeout: 120_000 });

  const after = before - counts.entries_cleared + counts.entries_opened;
  expect(after).toBeLessThan(before);
  await page.getByRole("link", { name: "Open the queue" }).click();
  await expect(page.getByRole("heading", { name: `${grouped(after)} open entries` })).toBeVisible();
  await expect(page.locator("main")).not.toContainText("fit UTC+9");
  expect((await demo.api("GET", "/v1/repairs")).items).toMatchObject([{ status: "done", actor: "night-shift" }]);
});

test("an auditor finds what the repair changed, has it explained, and takes a checkpoint", async ({ page }) => {
  await signIn(page, demo, "auditor");
  await visit(page, "audit", { actor: "night-shift", kind: "status" });
  await page.locator("tbody tr").first().getByRole("button").click();
  await page.getByRole("dialog").getByRole("link", { name: "Explain" }).click();
  await expect(page.locator(".story li").first()).toContainText("simulation");
  await expect(page.locator(".story li").last()).toContainText("night-shift");

  const { total } = await demo.api("GET", "/v1/audit/completeness");
  await visit(page, "completeness");
  await expect(page.locator(".notice")).toContainText(
    `Every record is accounted for${grouped(total.received)} received`,
  );

  /** @type {{ items: Api<"AuditEntry">[] }} */
  const { items } = await demo.api("GET", "/v1/audit/sample?seed=7&size=3&seq_to=5000");
  await visit(page, "sample", { seed: "7", size: "3", seq_to: "5000" });
  await expect(page.locator("[data-opens]")).toHaveText(items.map(({ seq }) => grouped(seq)));

  await visit(page, "checkpoint");
  const [download] = await Promise.all([page.waitForEvent("download"), page.keyboard.press("d")]);
  const kept = JSON.parse(readFileSync(await download.path(), "utf8"));
  expect(kept.public_key).toBe((await demo.api("GET", "/v1/audit/checkpoint")).public_key);
  await expect(page.locator("main")).toContainText(kept.signature);
});

test("following the other causes and uploading the missing file leaves only real disagreements", async ({ page }) => {
  test.slow();
  const before = (await demo.api("GET", "/v1/dlq/summary")).total;
  await signIn(page, demo, "analyst,admin,ingest");
  // The two warehouses that count in cases share their sizes, so the second needs only its repair.
  for (const step of ["Add the product ids", "Allow the lag", "Add the case sizes", "Preview the repair"]) {
    await visit(page, "overview");
    await page.locator(".causes").getByText(step).first().click();
    if (step !== "Preview the repair") await page.getByRole("button", { name: "Save and preview the repair" }).click();
    await page.getByRole("button", { name: "Run this repair" }).click({ timeout: 60_000 });
    await page.getByLabel("Note").fill("as proposed");
    await page.getByRole("button", { name: "Run", exact: true }).click();
    await expect(page.getByText("The repair is done")).toBeVisible({ timeout: 120_000 });
  }
  await visit(page, "upload");
  await page.locator("input[type=file]").setInputFiles(/\/\S+\.csv/.exec(demo.printed()) ?? []);
  await page.getByRole("button", { name: "Try it" }).click();
  await expect(page.getByLabel("Decimal mark"), "a file that reads as it is needs no mapping").toBeHidden();
  await page.getByRole("button", { name: /^Send \d/ }).click();
  await expect(page.getByRole("link", { name: "See its rows" })).toBeVisible();

  /** @type {Api<"Summary">} */
  const { total, causes } = await demo.api("GET", "/v1/dlq/summary");
  expect(causes.filter((cause) => cause.proposal)).toEqual([]);
  expect(total).toBeLessThan(before / 50);
});

test("Close offers the first open month, and closes it", async ({ page }) => {
  await signIn(page, demo, "analyst,admin");
  await visit(page, "close", { entity: "nz" });
  await page.getByRole("button", { name: "Close the period" }).click();
  for (const openEntries of await page.getByRole("checkbox").all()) await openEntries.check();
  await confirm(page, "October");
  await expect(page.getByRole("row", { name: /October/ })).toContainText("2025-10-31");
  await page.getByRole("link", { name: "Cut-off report" }).click();
  await expect(page.getByLabel("Last day")).toHaveValue("2025-10-31");
});

test("Shifts opens on a whole shift, and its notes and Sign out are in view on a laptop", async ({ page }) => {
  await page.setViewportSize({ width: 1280, height: 800 });
  await signIn(page, demo, "ingest,analyst,auditor,admin");
  await expect(page.getByRole("button", { name: "Sign out" })).toBeInViewport({ ratio: 1 });
  await visit(page, "shifts");
  await expect(page.getByRole("row", { name: /robot/ })).toContainText("100%");
  await visit(page, "device", { plant_id: "berlin", device_id: "robot" });
  await page.keyboard.press("End");
  await expect(page.getByText("1 counter value left out")).toBeInViewport({ ratio: 1 });
});

test("the pages pass an accessibility check, in light and in dark", async ({ page }) => {
  const [{ dlq_id, sku_id, asn_id }] = (await demo.api("GET", "/v1/dlq?stream=inventory&limit=1")).items;
  const [{ repair_id }] = (await demo.api("GET", "/v1/repairs")).items;
  await signIn(page, demo, "analyst,auditor,admin");
  await page.evaluate(axe.source);
  const pages = {
    overview: {},
    queue: { sku_id },
    dispute: { id: dlq_id },
    repair: { id: repair_id },
    line: { sku_id, asn_id },
    audit: { sku_id, asn_id },
    policy: {},
    breaks: {},
    close: {},
    "cut-off": { entity: "nz", period_end: "2025-10-31" },
    uploads: {},
    shifts: {},
  };
  for (const [at, [name, query]] of Object.entries(pages).entries()) {
    await page.emulateMedia({ colorScheme: at % 2 ? "dark" : "light", reducedMotion: "reduce" });
    await visit(page, name, query);
    /** @type {import("axe-core").AxeResults} */
    const { violations } = await page.evaluate("axe.run({ runOnly: ['wcag2a', 'wcag2aa'] })");
    expect(violations.map(({ id, nodes }) => `${name}: ${id}: ${nodes[0].html}`)).toEqual([]);
  }
});
