import { test as base, expect } from "@playwright/test";
import { startService } from "./service.js";

/** @import { Page } from "@playwright/test" */
/** @import { Service } from "./service.js" */

export { expect };

/** Every test fails on an uncaught error, a breach of the content security policy, or a call that its roles forbid. */
export const test = base.extend({
  async page({ page }, use) {
    /** @type {string[]} */
    const faults = [];
    page.on("pageerror", (error) => faults.push(String(error.stack)));
    page.on("dialog", (dialog) => faults.push(`a script opened a dialog: ${dialog.message()}`));
    page.on("response", (response) => response.status() === 403 && faults.push(`forbidden: ${response.url()}`));
    page.on(
      "console",
      (message) => /Content Security Policy|Trusted/.test(message.text()) && faults.push(message.text()),
    );
    await use(page);
    expect(faults).toEqual([]);
  },
});

/**
 * One service for the tests of a file. It is there once they run.
 * @param {string[]} command
 */
export function sharedService(command) {
  const service = /** @type {Service} */ ({});
  test.beforeAll(async () => Object.assign(service, await startService(command)));
  test.afterAll(() => service.stop());
  return service;
}

/**
 * @param {Page} page
 * @param {Service} service
 * @param {Parameters<Service["token"]>} claims
 */
export async function signIn(page, service, ...claims) {
  await page.goto("about:blank");
  await page.goto(`${service.url}/console#token=${service.token(...claims)}`);
  await settled(page);
}

/**
 * Waits until all of the page has loaded.
 * @param {Page} page
 */
export async function settled(page) {
  await expect(page.locator("main:not([inert]) h1")).toBeVisible();
  await expect(page.locator(".skeleton")).toHaveCount(0);
}

/**
 * @param {Page} page
 * @param {string} name
 * @param {Record<string, string>} query
 */
export async function visit(page, name, query = {}) {
  const fragment = `#/${name}?${new URLSearchParams(query)}`;
  await page.evaluate(
    (hash) =>
      new Promise((resolve) => {
        if (location.hash === hash) resolve(null);
        addEventListener("hashchange", () => resolve(null));
        location.hash = hash;
      }),
    fragment,
  );
  await settled(page);
}

/**
 * Sends the open dialog with this note, once it shows its preview if it has one.
 * @param {Page} page
 * @param {string} note
 */
export async function confirm(page, note) {
  await page.getByLabel("Note").fill(note);
  await expect(page.locator("dialog .skeleton")).toHaveCount(0);
  await page.keyboard.press("Control+Enter");
}

/**
 * @param {Page} page
 * @param {string} label
 */
export const figure = (page, label) => page.locator(".stat", { hasText: label }).locator("strong");

/** @param {number} count */
export const grouped = (count) => count.toLocaleString("en-US");
