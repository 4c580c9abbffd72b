// The token lives as long as the tab. A new tab asks the open ones for it, so that links open signed in.

const TOKEN = "dateline.token";
/** Who last used this tab. It outlasts their token, so that the tab never takes over another person's. */
const SUBJECT = "dateline.subject";
/**
 * A random text in the browser's storage from the first sign-in until the next sign-out, and copied beside each tab's
 * token. A tab that was on another site or asleep misses every message, but can still see that the two differ.
 */
const MARK = "dateline.session";
const CHECK_EVERY_MS = 1000;
const tabs = new BroadcastChannel("dateline.session");

/** @type {{ caller: Api<"Identity"> | null }} */
export const session = { caller: null };
let expiresAt = Infinity;
/** What this tab last asked the others under. */
let question = "";

const randomText = () => crypto.getRandomValues(new Uint32Array(4)).join("-");
const isSignedOut = () => sessionStorage.getItem(MARK) !== localStorage.getItem(MARK);

export const token = () => (isSignedOut() ? null : sessionStorage.getItem(TOKEN));

/**
 * Keeps a token that the service has just accepted.
 * @param {string} accepted
 * @param {Api<"Identity">} caller
 */
export function beginSession(accepted, caller) {
  const mark = localStorage.getItem(MARK) ?? randomText();
  localStorage.setItem(MARK, mark);
  sessionStorage.setItem(MARK, mark);
  sessionStorage.setItem(TOKEN, accepted);
  sessionStorage.setItem(SUBJECT, caller.sub);
  session.caller = caller;
  expiresAt = Date.now() + 1000 * caller.expires_in_s;
  question = "";
}

/** @param {string[]} roles */
export const may = (...roles) => session.caller?.roles.some((role) => roles.includes(role)) ?? false;

/**
 * Forgets this tab's token.
 * @param {string} why
 */
export function endSession(why) {
  sessionStorage.removeItem(TOKEN);
  session.caller = null;
  dispatchEvent(new CustomEvent("signedout", { detail: why }));
}

export function signOut() {
  localStorage.removeItem(MARK);
  checkSession();
}

/** Ends a session that is over, without waiting for a call to fail. */
function checkSession() {
  if (sessionStorage.getItem(MARK) && isSignedOut()) {
    for (const key of [MARK, SUBJECT]) sessionStorage.removeItem(key);
    endSession("");
  } else if (session.caller && Date.now() >= expiresAt) endSession("Your token has expired. Sign in again.");
}

/** Takes the token out of a link such as the demo's, and out of the tab's history with it. */
export function takeTokenFromLink() {
  const given = new URLSearchParams(location.hash.slice(1)).get("token");
  if (given === null || location.hash.startsWith("#/")) return null;
  history.replaceState(null, "", location.pathname);
  return given;
}

/** The first answer raises `tokenshared`. */
export function askOtherTabs() {
  question = randomText();
  tabs.postMessage({ question, subject: sessionStorage.getItem(SUBJECT) });
}

tabs.addEventListener("message", ({ data }) => {
  checkSession();
  if (data.question && session.caller && (data.subject ?? session.caller.sub) === session.caller.sub)
    tabs.postMessage({ answers: data.question, token: token() });
  else if (question && data.answers === question) {
    question = "";
    dispatchEvent(new CustomEvent("tokenshared", { detail: data.token }));
  }
});

checkSession();
setInterval(checkSession, CHECK_EVERY_MS);
for (const event of ["storage", "pageshow", "visibilitychange"]) addEventListener(event, checkSession);
