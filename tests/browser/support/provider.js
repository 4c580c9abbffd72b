// A real OpenID Connect provider on loopback, with a login page of one field.

import { generateKeyPairSync, randomBytes } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import Provider from "oidc-provider";

export const CLIENT_ID = "dateline-console";
export const SCOPE = "openid dateline";
const RESOURCE = "urn:dateline";
const LOGIN = `<!doctype html><form><label>User <input name="user"></label><button>Log in</button>
  <button name="deny" value="yes">Deny</button></form>`;

const keys = () =>
  [generateKeyPairSync("rsa", { modulusLength: 2048 }), generateKeyPairSync("ec", { namedCurve: "P-256" })].map(
    ({ privateKey }) => privateKey.export({ format: "jwk" }),
  );

/**
 * @param {string} issuer
 * @param {string} serviceUrl
 * @param {{ algorithm: "RS256" | "ES256" }} signing
 */
function configure(issuer, serviceUrl, signing) {
  const provider = new Provider(issuer, {
    clients: [{ client_id: CLIENT_ID, token_endpoint_auth_method: "none", redirect_uris: [`${serviceUrl}/console`] }],
    jwks: { keys: keys() },
    cookies: { keys: [randomBytes(32).toString("hex")] },
    pkce: { required: () => true },
    ttl: { AccessToken: 600, Grant: 600, IdToken: 600, Interaction: 600, Session: 600 },
    clientBasedCORS: (_, origin) => origin === serviceUrl,
    findAccount: (_, sub) => ({ accountId: sub, claims: () => ({ sub }) }),
    // Where Keycloak keeps them. A user's name here ends in their role.
    extraTokenClaims: (_, token) => ({
      realm_access: { roles: ["accountId" in token && token.accountId.split(".").at(-1)] },
    }),
    features: {
      devInteractions: { enabled: false },
      resourceIndicators: {
        enabled: true,
        defaultResource: () => RESOURCE,
        useGrantedResource: () => true,
        getResourceServerInfo: () => ({
          scope: "dateline",
          audience: "dateline",
          accessTokenFormat: "jwt",
          jwt: { sign: { alg: signing.algorithm } },
        }),
      },
    },
  });
  provider.use(async (context, next) => {
    if (!context.path.startsWith("/interaction/")) return next();
    const { user, deny } = context.query;
    if (typeof user !== "string") return Object.assign(context, { type: "html", body: LOGIN });
    const grant = new provider.Grant({ accountId: user, clientId: CLIENT_ID });
    grant.addOIDCScope("openid");
    grant.addResourceScope(RESOURCE, "dateline");
    const result = deny
      ? { error: "access_denied", error_description: "the user said no" }
      : { login: { accountId: user }, consent: { grantId: await grant.save() } };
    context.redirect(await provider.interactionResult(context.req, context.res, result));
  });
  return provider.callback();
}

/** The provider and the service each need the other's address, so it listens first and answers once it is told. */
export async function startProvider() {
  const signing = { algorithm: /** @type {"RS256" | "ES256"} */ ("RS256") };
  /** @type {(serviceUrl: string) => void} */
  let register = () => {};
  const handler = new Promise((resolve) => (register = resolve)).then((url) => configure(issuer, url, signing));
  const server = createServer(async (request, response) => (await handler)(request, response)).listen(0, "127.0.0.1");
  await once(server, "listening");
  /** @type {string} */
  const issuer = `http://127.0.0.1:${/** @type {import("node:net").AddressInfo} */ (server.address()).port}`;
  return { issuer, signing, register, stop: () => server.close().closeAllConnections() };
}
