// Finds a token, then shows the console or the sign-in page.

import { send } from "./lib/api.js";
import { fill } from "./lib/dom.js";
import { listenForKeys } from "./lib/keys.js";
import { finishSignIn } from "./lib/oidc.js";
import { askOtherTabs, beginSession, session, takeTokenFromLink, token } from "./lib/session.js";
import { signInPage } from "./pages/sign-in.js";
import { toast } from "./parts/states.js";
import { applyTheme, leaveShell, showPage, showShell } from "./shell.js";

/** @param {string} problem */
function showSignIn(problem) {
  leaveShell();
  document.title = "Sign in · dateline";
  fill(document.body, signInPage(problem, enter));
}

/**
 * A token replaces the session only once the service has accepted it.
 * @param {string} offered
 */
async function enter(offered) {
  /** @type {Api<"Identity">} */
  const caller = await (await send("GET", "/v1/identity", { headers: { authorization: `Bearer ${offered}` } })).json();
  beginSession(offered, caller);
  showShell(caller);
  await showPage();
}

/** @param {string | null} given A token from a link or from another tab. */
async function start(given) {
  let problem = "";
  try {
    const offered = given ?? (await finishSignIn());
    if (offered !== null) return await enter(offered);
  } catch (error) {
    problem = /** @type {Error} */ (error).message;
  }
  const kept = token();
  if (!kept) {
    showSignIn(problem);
    return problem || askOtherTabs();
  }
  try {
    await enter(kept);
    if (problem) toast(`That sign-in failed (${problem}). You are still signed in as ${session.caller?.sub}.`);
  } catch (error) {
    showSignIn(/** @type {Error} */ (error).message);
  }
}

applyTheme();
listenForKeys();
addEventListener("hashchange", () => {
  const given = takeTokenFromLink();
  return given === null ? showPage() : start(given);
});
addEventListener("tokenshared", (event) => start(/** @type {CustomEvent<string>} */ (event).detail));
addEventListener("signedout", (event) => showSignIn(/** @type {CustomEvent<string>} */ (event).detail));
await start(takeTokenFromLink());
