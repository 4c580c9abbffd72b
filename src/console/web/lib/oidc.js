// Sign-in at the company's provider: the authorization-code flow with PKCE, as a public client.

/** @typedef {{ issuer: string, client_id: string, scope: string, audience: string, authorization_endpoint: string, token_endpoint: string }} Provider */

const ATTEMPT = "dateline.sign-in";
const ANSWER_WITHIN_MS = 15_000;
const redirectUri = () => `${location.origin}/console`;

/** @param {Uint8Array} bytes */
const base64url = (bytes) =>
  btoa(String.fromCharCode(...bytes))
    .replaceAll("+", "-")
    .replaceAll("/", "_")
    .replaceAll("=", "");

const randomText = () => base64url(crypto.getRandomValues(new Uint8Array(32)));

/**
 * @param {string} url
 * @param {RequestInit} request
 * @param {string} silence The error if no JSON comes in time, as when a proxy answers with a page of its own.
 */
async function ask(url, request, silence) {
  try {
    const response = await fetch(url, { ...request, signal: AbortSignal.timeout(ANSWER_WITHIN_MS) });
    return { ok: response.ok, json: await response.json() };
  } catch {
    throw new Error(silence);
  }
}

/** @returns {Promise<Provider | null>} Null if the service has none. */
export async function findProvider() {
  const { ok, json } = await ask("/console/sign-in.json", {}, "The service did not answer. Reload to try again.");
  if (!ok) throw new Error(json?.detail);
  return json;
}

/** @param {Provider} provider */
export async function beginSignIn(provider) {
  if (!isSecureContext) throw new Error("Company sign-in needs the console to be served over HTTPS.");
  const attempt = { provider, state: randomText(), verifier: randomText(), fragment: location.hash };
  sessionStorage.setItem(ATTEMPT, JSON.stringify(attempt));
  const digest = await crypto.subtle.digest("SHA-256", new TextEncoder().encode(attempt.verifier));
  const url = new URL(provider.authorization_endpoint);
  const query = {
    response_type: "code",
    // In the fragment, the code reaches no server's log.
    response_mode: "fragment",
    client_id: provider.client_id,
    redirect_uri: redirectUri(),
    scope: provider.scope,
    // Without it Auth0 gives an opaque token. Providers that do not know it ignore it.
    audience: provider.audience,
    state: attempt.state,
    code_challenge: base64url(new Uint8Array(digest)),
    code_challenge_method: "S256",
  };
  for (const [name, value] of Object.entries(query)) url.searchParams.set(name, value);
  location.assign(url);
}

/**
 * If the provider has just sent the browser back, trades its code for a token and returns to the page that was asked for.
 * @returns {Promise<string | null>}
 */
export async function finishSignIn() {
  const answer = new URLSearchParams(location.hash.slice(1));
  if (location.hash.startsWith("#/") || !answer.has("state")) return null;
  /** @type {{ provider: Provider, state: string, verifier: string, fragment: string } | null} */
  const attempt = JSON.parse(sessionStorage.getItem(ATTEMPT) ?? "null");
  sessionStorage.removeItem(ATTEMPT);
  history.replaceState(null, "", location.pathname + (attempt?.fragment ?? ""));
  if (!attempt || answer.get("state") !== attempt.state) throw new Error("That sign-in was not started in this tab.");
  const { provider } = attempt;
  if ((answer.get("iss") ?? provider.issuer) !== provider.issuer) throw new Error("Another provider answered.");
  if (answer.has("error")) throw refusal(Object.fromEntries(answer));

  const body = new URLSearchParams({
    grant_type: "authorization_code",
    code: answer.get("code") ?? "",
    client_id: provider.client_id,
    redirect_uri: redirectUri(),
    code_verifier: attempt.verifier,
  });
  const silence = `The provider did not answer. It must be up, and allow requests from ${location.origin}.`;
  const { ok, json } = await ask(provider.token_endpoint, { method: "POST", body }, silence);
  if (!ok || !json?.access_token) throw refusal({ error: "it gave no access token", ...json });
  return json.access_token;
}

/** @param {Record<string, string>} answer */
const refusal = (answer) => new Error(`The provider refused: ${answer.error_description ?? answer.error}`);
