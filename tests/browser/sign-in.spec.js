import { expect, settled, signIn, test } from "./support/fixtures.js";
import { CLIENT_ID, SCOPE, startProvider } from "./support/provider.js";
import { startService } from "./support/service.js";

/** @type {Awaited<ReturnType<typeof startProvider>>} */
let provider;
/** @type {import("./support/service.js").Service} */
let service;

test.beforeAll(async () => {
  provider = await startProvider();
  service = await startService(["serve"], {
    DATELINE_OIDC_ISSUER: provider.issuer,
    DATELINE_OIDC_CLIENT_ID: CLIENT_ID,
    DATELINE_OIDC_SCOPE: SCOPE,
    DATELINE_OIDC_ROLES_CLAIM: "realm_access.roles",
  });
  provider.register(service.url);
});

test.afterAll(async () => {
  await service.stop();
  provider.stop();
});

for (const algorithm of /** @type {const} */ (["RS256", "ES256"])) {
  test(`company sign-in with an ${algorithm} token leads on to the link that was shared`, async ({ page }) => {
    provider.signing.algorithm = algorithm;
    const shared = `${service.url}/console#/queue?sku_id=A-1`;
    await page.goto(shared);
    await page.getByRole("button", { name: "company account" }).click();
    await page.getByLabel("User").fill("first.analyst");
    const listed = page.waitForResponse(/\/v1\/dlq\?/);
    await page.getByRole("button", { name: "Log in" }).click();

    const answer = await listed;
    const token = answer.request().headers().authorization.replace("Bearer ", "");
    expect(answer.status()).toBe(200);
    expect(JSON.parse(Buffer.from(token.split(".")[0], "base64url").toString()).alg).toBe(algorithm);
    await expect(page).toHaveURL(shared);
    await expect(page.getByLabel("SKU")).toHaveValue("A-1");
    await expect(page.locator(".person > *")).toHaveText(["first.analyst", "analyst"]);
    expect(service.log()).not.toContain(token);
  });
}

test("a refusal by the provider is shown", async ({ page }) => {
  await page.goto(`${service.url}/console`);
  await page.getByRole("button", { name: "company account" }).click();
  await page.getByRole("button", { name: "Deny" }).click();
  await expect(page.getByRole("alert")).toContainText("the user said no");
});

test("the provider is told the audience, and its answering with a page is said in words", async ({ page }) => {
  await page.goto(`${service.url}/console`);
  const asked = page.waitForRequest(/code_challenge/);
  await page.getByRole("button", { name: "company account" }).click();
  expect(new URL((await asked).url()).searchParams.get("audience")).toBe("dateline");
  await page.route(`${provider.issuer}/token`, (route) => route.fulfill({ status: 502, body: "<h1>Bad Gateway</h1>" }));
  await page.getByLabel("User").fill("first.analyst");
  await page.getByRole("button", { name: "Log in" }).click();
  await expect(page.getByRole("alert")).toContainText("The provider did not answer");
});

test("a code that this tab did not ask for is not used", async ({ page }) => {
  await page.goto(`${service.url}/console`);
  await page.getByRole("button", { name: "company account" }).click();
  await expect(page.getByLabel("User")).toBeVisible();
  await page.goto(`${service.url}/console#code=planted&state=another`);
  await expect(page.getByRole("alert")).toContainText("not started in this tab");
  expect(page.url()).not.toContain("planted");
});

test("a pasted token signs in, and a bad one is refused with the cause", async ({ page }) => {
  await page.goto(`${service.url}/console`);
  await page.getByLabel("Token").fill("nonsense");
  await page.keyboard.press("Enter");
  await expect(page.getByRole("alert")).toContainText("not a JWT");
  await page.getByLabel("Token").fill(service.token("reader"));
  await page.keyboard.press("Enter");
  await expect(page.getByText("Nothing has arrived")).toBeVisible();
});

test("when the token stops working, signing in again returns to the same page", async ({ page }) => {
  await signIn(page, service, "analyst");
  await page.evaluate(() => sessionStorage.setItem("dateline.token", "spent"));
  await page.getByRole("link", { name: "Repairs" }).click();
  await page.getByLabel("Token").fill(service.token("analyst"));
  await page.keyboard.press("Enter");
  await expect(page.getByText("No repairs yet")).toBeVisible();
});

test("a new tab shares the session, and signing out ends it in both", async ({ page, context }) => {
  await signIn(page, service, "analyst");
  const other = await context.newPage();
  await other.goto(`${service.url}/console#/queue`);
  await expect(other.getByText("The queue is empty")).toBeVisible();
  await other.getByRole("button", { name: "Sign out" }).click();
  await expect(page.getByRole("heading", { name: "Sign in" })).toBeVisible();
  expect(await page.evaluate(() => sessionStorage.length + localStorage.length)).toBe(0);
});

const EVERY_READER = ["Overview", "Breaks", "Signals", "Ledger", "Devices", "Shifts", "Uploads"];
const TRIAGE = [
  "Overview",
  "Queue",
  "Approvals",
  "Breaks",
  "Signals",
  "Repairs",
  "Ledger",
  "Close",
  "Devices",
  "Shifts",
  "Uploads",
  "Policy",
];
const MENUS = {
  reader: EVERY_READER,
  analyst: TRIAGE,
  auditor: [...TRIAGE, "Search", "Explain", "Completeness", "Sample", "Checkpoint"],
  admin: ["Close", "Policy"],
  ingest: ["Uploads"],
};

for (const [role, menu] of Object.entries(MENUS)) {
  test(`the role ${role} is offered its pages, and each opens on an empty service`, async ({ page }) => {
    await signIn(page, service, role);
    await expect(page.locator("nav a")).toHaveText(menu);
    for (const name of menu) {
      await page.locator("nav").getByRole("link", { name }).click();
      await expect(page).toHaveTitle(`${name} · dateline`);
      await settled(page);
      await expect(page.getByRole("alert")).toHaveCount(0);
    }
    if (role === "analyst") return;
    await page.goto(`${service.url}/console#/preview`);
    await expect(page.getByText("It needs the role analyst")).toBeVisible();
  });
}
