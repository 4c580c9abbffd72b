// The token lives as long as the tab. A new tab asks the open ones for it, so that links open signed in.

const TOKEN = "dateline.token";
const tabs = new BroadcastChannel("dateline.session");

/** @type {{ caller: Api<"Identity"> | null }} */
export const session = { caller: null };

export const token = () => sessionStorage.getItem(TOKEN);

/** @param {string} value */
export const keepToken = (value) => sessionStorage.setItem(TOKEN, value);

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
  tabs.postMessage({ signedOut: true });
  endSession("");
}

/** Takes the token out of a link such as the demo's, and out of the tab's history with it. */
export function takeTokenFromLink() {
  const given = new URLSearchParams(location.hash.slice(1)).get("token");
  if (given === null || location.hash.startsWith("#/")) return false;
  history.replaceState(null, "", location.pathname);
  keepToken(given);
  return true;
}

/** An answer raises `tokenshared`. */
export const askOtherTabs = () => tabs.postMessage({ wanted: true });

tabs.addEventListener("message", ({ data }) => {
  if (data.signedOut) endSession("");
  else if (data.wanted && session.caller) tabs.postMessage({ token: token() });
  else if (data.token && !token()) {
    keepToken(data.token);
    dispatchEvent(new Event("tokenshared"));
  }
});
