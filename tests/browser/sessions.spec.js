import { expect, settled, sharedService, signIn, test, visit } from "./support/fixtures.js";

/** @import { Page } from "@playwright/test" */

const service = sharedService(["serve"]);

/** @param {Page} page */
const person = (page) => page.locator(".person > strong");

/** @param {Page} page */
const signInHeading = (page) => page.getByRole("heading", { name: "Sign in" });

/**
 * Waits until every other tab has answered a question that comes after this tab's own, so that silence means no.
 * @param {Page} page
 */
const othersHaveAnswered = (page) =>
  page.evaluate(
    () =>
      new Promise((resolve) => {
        const tabs = new BroadcastChannel("dateline.session");
        tabs.onmessage = ({ data }) => data.answers === "the test's" && resolve(null);
        tabs.postMessage({ question: "the test's" });
      }),
  );

test("signing out also ends the session of a tab that is on another site", async ({ page, context }) => {
  await signIn(page, service, "analyst", "pat");
  const other = await context.newPage();
  await other.goto(`${service.url}/console#/queue`);
  await expect(person(other)).toHaveText("pat");
  await other.goto("data:text/html,elsewhere");
  await page.getByRole("button", { name: "Sign out" }).click();

  await other.goBack();
  await expect(signInHeading(other)).toBeVisible();
  expect(await other.evaluate(() => sessionStorage.length)).toBe(0);
  await page.reload();
  await expect(signInHeading(page)).toBeVisible();
});

test("a later sign-in does not bring back the token of a tab that missed the sign-out", async ({ page, context }) => {
  const other = await context.newPage();
  await signIn(other, service, "admin", "pat");
  await signIn(page, service, "admin", "pat");
  await other.goto("data:text/html,elsewhere");
  await page.getByRole("button", { name: "Sign out" }).click();
  await signIn(page, service, "reader", "sam");
  await other.goBack();
  await expect(person(other)).toHaveText("sam");
});

test("an expired page leaves the screen, and its tab takes no other person's token", async ({ page, context }) => {
  await page.goto(`${service.url}/console#token=${service.tokenFor(4, "analyst", "pat")}`);
  await expect(person(page)).toHaveText("pat");
  const other = await context.newPage();
  await signIn(other, service, "admin", "sam");

  await expect(page.getByRole("alert")).toContainText("expired");
  await expect(page.locator("nav")).toHaveCount(0);
  await page.reload();
  await expect(signInHeading(page)).toBeVisible();
  await othersHaveAnswered(page);
  await page.waitForLoadState("networkidle");
  await expect(signInHeading(page)).toBeVisible();
  expect(await page.evaluate(() => sessionStorage.getItem("dateline.token"))).toBeNull();

  await signIn(other, service, "analyst", "pat");
  await page.reload();
  await expect(person(page)).toHaveText("pat");
});

test("an expired link leaves a good session as it is", async ({ page }) => {
  await signIn(page, service, "analyst", "pat");
  const link = `${service.url}/console#token=${service.tokenFor(-60, "admin", "sam")}`;
  for (const isNewLoad of [false, true]) {
    if (isNewLoad) await page.goto("about:blank");
    await page.goto(link);
    await expect(page.getByText("the token has expired")).toBeVisible();
    await settled(page);
    await expect(person(page)).toHaveText("pat");
    expect(page.url()).not.toContain("token=");
  }
});

test("a revoked token's session ends at its next call", async ({ page }) => {
  await signIn(page, service, "analyst", "leaver");
  await service.api("POST", "/v1/revocations", { sub: "leaver" });
  await page.getByRole("link", { name: "Repairs" }).click();
  await expect(page.getByRole("alert")).toContainText("revoked");
  await expect(signInHeading(page)).toBeVisible();
});

test("a confined auditor sees no other entity's nodes on the Policy page", async ({ page }) => {
  await service.api("PUT", "/v1/policy", {
    nodes: {
      memphis: { trust_rank: 30, receiving_entity: "us" },
      hamburg: { trust_rank: 30, receiving_entity: "de" },
    },
    entities: { us: { fiscal_zone: "America/Chicago" }, de: { fiscal_zone: "Europe/Berlin" } },
  });
  await signIn(page, service, "auditor", "pat", ["--entity", "de"]);
  await visit(page, "policy");
  await expect(page.locator("main")).toContainText("hamburg");
  await expect(page.locator("main")).not.toContainText("memphis");
});
