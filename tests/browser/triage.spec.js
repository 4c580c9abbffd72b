import { readFileSync } from "node:fs";
import { confirm, expect, settled, sharedService, signIn, test, visit } from "./support/fixtures.js";

const MARKUP = `<img src=x onerror=alert(1)><i id="planted">&amp;'#?/`;
const POLICY = {
  inventory: { default_entity: "us" },
  nodes: {
    memphis: { trust_rank: 30, timezone: "America/Chicago" },
    erp: { trust_rank: 20, timezone: "UTC" },
    [`n${MARKUP}`]: { trust_rank: 10, timezone: "UTC" },
  },
  entities: { us: { fiscal_zone: "America/Chicago" }, de: { fiscal_zone: "Europe/Berlin" } },
};

const service = sharedService(["serve"]);

test.beforeEach(() => service.api("PUT", "/v1/policy", POLICY));

/**
 * Memphis receives at 21:30 on 1 July by its clock. The other node has it three hours later, past Memphis's midnight.
 * @param {string} sku_id
 * @returns {Promise<string>} The id of the dead letter.
 */
async function plantDispute(sku_id, asn_id = "ASN-1", other = "erp") {
  const report = { sku_id, asn_id, event_type: "receipt", quantity: 12 };
  await service.api("POST", "/v1/inventory/batches", [
    { ...report, source_node: "memphis", event_ts: "2025-07-01 21:30:00" },
  ]);
  const late = [{ ...report, source_node: other, event_ts: "2025-07-02T05:30:00Z" }];
  return (await service.api("POST", "/v1/inventory/batches", late)).results[0].dlq_id;
}

/** @param {string} sku_id */
async function booked(sku_id) {
  /** @type {{ items: Api<"Movement">[] }} */
  const { items } = await service.api("GET", `/v1/inventory/movements?${new URLSearchParams({ sku_id })}`);
  return items.map((it) => `${it.winner_node} ${it.fiscal_day}`).sort();
}

test("a dispute shows both sides on one axis, with each one's midnight and the watermark", async ({ page }) => {
  const id = await plantDispute("AXIS");
  await signIn(page, service, "auditor");
  await visit(page, "dispute", { id });
  const plot = page.getByRole("img", { name: "one time axis" });
  await expect(plot.getByText(/ local$/)).toHaveText(["05:30 local", "21:30 local"]);
  await expect(plot.getByText("3 h apart")).toBeVisible();
  /**
   * @param {string} selector
   * @param {string} name
   */
  const places = (selector, name) =>
    plot.locator(selector).evaluateAll((all, name) => all.map((it) => Number(it.getAttribute(name))), name);
  const [erp, memphis] = await places("circle", "cx");
  const utcHours = async (/** @type {string} */ selector) =>
    (await places(selector, "x1")).map((x) => Number((2.5 + (3 * (x - memphis)) / (erp - memphis)).toFixed(2)));
  expect((await utcHours(".midnight")).map(Math.abs)).toEqual([0, 5, 5]);
  expect(await utcHours(".watermark")).toEqual([2.5]);
  await expect(page.getByRole("button", { name: "Discard" })).toHaveCount(0);
});

test("the queue is worked with the keyboard alone", async ({ page }) => {
  const [first, second] = [await plantDispute("KEYS", "A"), await plantDispute("KEYS", "B")];
  await signIn(page, service, "analyst");
  await page.keyboard.type("gq");
  await expect(page.locator("main:not([inert]) h1")).toHaveText("Queue");
  await page.keyboard.type("/KEYS\n");
  await expect(page.getByRole("link", { name: "Clear" })).toBeVisible();
  await expect(page.locator("main:not([inert]) tbody tr")).toHaveCount(2);
  await page.keyboard.press("Escape");
  await page.keyboard.press("?");
  await expect(page.getByRole("dialog")).toContainText("Select the row");
  await page.keyboard.press("Escape");
  await page.keyboard.type("jjk\n");
  await expect(page.locator("main:not([inert]) h1")).toContainText(`Entry ${first} `);
  await page.keyboard.press("1");
  await confirm(page, "the dock's log agrees with erp");
  await expect(page.locator("main:not([inert]) h1")).toContainText(`Entry ${second} `);
  await page.keyboard.press("s");
  await confirm(page, "two trucks");
  await expect(page.getByText("Resolved by tester")).toBeVisible();
  expect(await booked("KEYS")).toEqual(["erp 2025-07-02", "erp 2025-07-02", "memphis 2025-07-01"]);
});

test("a selection is ruled on at once, and nothing else is", async ({ page }) => {
  const ids = [await plantDispute("BULK", "A"), await plantDispute("BULK", "B"), await plantDispute("BULK", "C")];
  await signIn(page, service, "analyst");
  await visit(page, "queue", { sku_id: "BULK" });
  await page.getByLabel("Select all").check();
  await page.getByLabel(`Select entry ${ids[1]}`).uncheck();
  await page.getByRole("button", { name: "Pick a winner" }).click();
  await page.getByRole("radio", { name: "erp" }).check();
  await confirm(page, "erp has the gate's times");
  await expect(page.getByRole("status")).toContainText("2 entries resolved");
  await expect(page.locator("tbody [data-opens]")).toHaveText([ids[1]]);
  expect(await booked("BULK")).toEqual(["erp 2025-07-02", "erp 2025-07-02", "memphis 2025-07-01"]);

  await settled(page);
  const [download] = await Promise.all([
    page.waitForEvent("download"),
    page.getByRole("button", { name: "CSV" }).click(),
  ]);
  expect(readFileSync(await download.path(), "utf8")).toMatch(new RegExp(`^\\W?dlq_id,.*\\r?\\n${ids[1]},.*\\r?\\n$`));
});

test("a bad correction is refused with the cause, and a good one books", async ({ page }) => {
  const report = {
    sku_id: "TYPO",
    asn_id: "A",
    event_type: "receipt",
    quantity: 1,
    source_node: "memphis",
    event_ts: "yesterday",
  };
  const { results } = await service.api("POST", "/v1/inventory/batches", [report]);
  await signIn(page, service, "analyst");
  await visit(page, "dispute", { id: results[0].dlq_id });
  await page.getByRole("button", { name: "Correct fields" }).click();
  await page.getByLabel("event_ts").fill("2025-03-09 02:30");
  await confirm(page, "from the delivery note");
  await expect(page.getByRole("alert")).toContainText("NONEXISTENT_LOCAL_TIME");
  await page.getByLabel("event_ts").fill("2025-03-09 03:30");
  await expect(page.getByText("1 booking changes")).toBeVisible();
  await page.keyboard.press("Enter");
  await expect(page.getByText("Resolved by tester")).toBeVisible();
  expect(await booked("TYPO")).toEqual(["memphis 2025-03-09"]);
});

test("a ruling on an entry that has changed is refused, and the entry is shown as it stands", async ({ page }) => {
  const id = await plantDispute("RACE");
  await signIn(page, service, "analyst");
  await visit(page, "dispute", { id });
  const { revision } = await service.api("GET", `/v1/dlq/${id}`);
  await service.api("POST", `/v1/dlq/${id}/resolution`, { revision, action: "discard", note: "got here first" });
  await page.getByRole("button", { name: "Book separately" }).click();
  await expect(page.getByRole("alert")).toContainText("changed");
  await page.getByRole("button", { name: "Show what is there now" }).click();
  await expect(page.getByText("got here first")).toBeVisible();
  expect(await booked("RACE")).toEqual(["memphis 2025-07-01"]);
});

test("under the approval switch a ruling waits for a second analyst", async ({ page }) => {
  await service.api("PUT", "/v1/policy", { ...POLICY, triage: { require_approval: true } });
  const id = await plantDispute("TWO");
  await signIn(page, service, "analyst", "first");
  await visit(page, "dispute", { id });
  await page.keyboard.press("s");
  await confirm(page, "two trucks");
  await expect(page.getByText("Waits for another analyst")).toBeVisible();
  expect(await booked("TWO")).toHaveLength(1);
  await signIn(page, service, "analyst", "second");
  await visit(page, "dispute", { id });
  await page.getByRole("button", { name: "Approve" }).click();
  await expect(page.getByRole("dialog")).toContainText("1 booking changes");
  await page.getByRole("dialog").getByRole("button", { name: "Approve" }).click();
  await expect(page.getByText("Resolved by first, approved by second")).toBeVisible();
  expect(await booked("TWO")).toHaveLength(2);
});

test("a repair does not run on a preview that the policy has outdated", async ({ page }) => {
  await plantDispute("STALE");
  const nodes = { ...POLICY.nodes, memphis: { trust_rank: 30, timezone: "America/Phoenix" } };
  await service.api("PUT", "/v1/policy", { ...POLICY, nodes });
  await signIn(page, service, "analyst");
  await visit(page, "preview", { sku_id: "STALE" });
  await service.api("PUT", "/v1/policy", POLICY);
  await page.getByRole("button", { name: "Run this repair" }).click();
  await confirm(page, "too late");
  await page.getByRole("button", { name: "Preview again" }).click();
  await expect(page.getByText("Nothing would change")).toBeVisible();
});

test("a token of another entity finds nothing", async ({ page }) => {
  const id = await plantDispute("US-ONLY");
  await signIn(page, service, "analyst", "tester", ["--entity", "de"]);
  await visit(page, "queue");
  await expect(page.getByText("The queue is empty")).toBeVisible();
  await visit(page, "dispute", { id });
  await expect(page.getByRole("alert")).toContainText(`There is no dead letter ${id}`);
});

test("a lost connection is said to be one, and the page can be tried again", async ({ page, context }) => {
  await signIn(page, service, "reader");
  await context.setOffline(true);
  await visit(page, "ledger");
  await expect(page.getByRole("alert")).toContainText("No connection");
  await context.setOffline(false);
  await page.getByRole("button", { name: "Try again" }).click();
  await expect(page.getByRole("heading", { name: "Movements", exact: true })).toBeVisible();
});

test("markup in ids, names and notes stays text on every page", async ({ page }) => {
  const [line, source_node] = [{ sku_id: `s${MARKUP}`, asn_id: `a${MARKUP}` }, `n${MARKUP}`];
  const id = await plantDispute(line.sku_id, line.asn_id, source_node);
  await signIn(page, service, "analyst,auditor", `u${MARKUP}`);
  /** @param {string} text */
  const expectText = async (text, within = page.locator("main")) => {
    await expect(within).toContainText(text);
    await expect(page.locator("#planted, img:not(.brand img), body script")).toHaveCount(0);
  };
  await expectText(`u${MARKUP}`, page.locator("aside"));
  await expectText(source_node);

  await visit(page, "queue", line);
  await expectText(line.asn_id);
  await page.getByRole("link", { name: id, exact: true }).click();
  await page.getByRole("button", { name: "Pick a winner" }).click();
  await expectText(source_node, page.getByRole("dialog"));
  await page.getByRole("radio", { name: source_node }).check();
  await confirm(page, `note${MARKUP}`);
  await expectText(`note${MARKUP}`);
  await page.getByRole("link", { name: "Line history" }).click();
  await expectText(`${source_node} reports receipt`);

  const { repair_id } = await service.api("POST", "/v1/repairs", { filter: line, note: `repair${MARKUP}` });
  const pages = {
    ledger: line,
    audit: line,
    explain: line,
    repairs: {},
    repair: { id: repair_id },
    completeness: {},
    policy: {},
  };
  for (const [name, query] of Object.entries(pages)) {
    await visit(page, name, query);
    await expectText(MARKUP);
  }
  await visit(page, "ledger", { [MARKUP]: "1" });
  await expectText("<img src=x", page.getByRole("alert"));
});
