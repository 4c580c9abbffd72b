// Finds a token, then shows the console or the sign-in page.

import { get } from "./lib/api.js";
import { fill } from "./lib/dom.js";
import { listenForKeys } from "./lib/keys.js";
import { finishSignIn } from "./lib/oidc.js";
import { askOtherTabs, session, takeTokenFromLink, token } from "./lib/session.js";
import { signInPage } from "./pages/sign-in.js";
import { applyTheme, leaveShell, showPage, showShell } from "./shell.js";

/** @param {string} problem */
function showSignIn(problem) {
  leaveShell();
  document.title = "Sign in · dateline";
  fill(document.body, signInPage(problem, enter));
}

async function enter() {
  session.caller = await get("/v1/identity");
  showShell(session.caller);
  await showPage();
}

async function start() {
  try {
    await finishSignIn();
    if (token()) return await enter();
    showSignIn("");
    askOtherTabs();
  } catch (error) {
    showSignIn(/** @type {Error} */ (error).message);
  }
}

takeTokenFromLink();
applyTheme();
listenForKeys();
addEventListener("hashchange", () => (takeTokenFromLink() ? start() : showPage()));
addEventListener("tokenshared", start);
addEventListener("signedout", (event) => showSignIn(/** @type {CustomEvent<string>} */ (event).detail));
await start();
