// An independent OpenID provider on loopback, at Entra ID's paths, for the tests of signing in. It prints its address.
//
// It replaces a refresh token at each use, and ends the whole sign-in if an old one comes back.
// GET /person?url=…[&code=…] plays someone who opens that address and agrees. GET /revoke ends their sign-in.

import { once } from "node:events";
import { createServer } from "node:http";
import Provider, { interactionPolicy } from "oidc-provider";

const RESOURCE = "https://database.windows.net/";
const SCOPE = `${RESOURCE}.default`;
const TENANT = "/tenant";

const server = createServer().listen(0, "127.0.0.1");
await once(server, "listening");
const { port } = /** @type {import("node:net").AddressInfo} */ (server.address());
const origin = `http://127.0.0.1:${port}`;

const policy = interactionPolicy.base();
policy.add(new interactionPolicy.Prompt({ name: "select_account", requestable: true }));

const provider = new Provider(origin, {
  clients: [
    {
      client_id: "client",
      application_type: "native",
      token_endpoint_auth_method: "none",
      redirect_uris: ["http://localhost"],
      grant_types: ["authorization_code", "refresh_token", "urn:ietf:params:oauth:grant-type:device_code"],
    },
  ],
  routes: {
    authorization: `${TENANT}/oauth2/v2.0/authorize`,
    token: `${TENANT}/oauth2/v2.0/token`,
    device_authorization: `${TENANT}/oauth2/v2.0/devicecode`,
  },
  features: {
    devInteractions: { enabled: false },
    deviceFlow: { enabled: true },
    resourceIndicators: {
      enabled: true,
      defaultResource: () => RESOURCE,
      useGrantedResource: () => true,
      // So short a life makes every login renew it.
      getResourceServerInfo: () => ({ scope: SCOPE, accessTokenFormat: "jwt", accessTokenTTL: 60 }),
    },
  },
  interactions: { policy },
  pkce: { required: () => true },
  rotateRefreshToken: true,
  expiresWithSession: () => false,
});
provider.use(async (context, next) => {
  if (context.path.endsWith("/token")) {
    // Renewals that are not kept apart would now overlap.
    await new Promise((resume) => setTimeout(resume, 100));
  }
  await next();
});

/** @type {string[]} */
const grants = [];

/**
 * @param {import("node:http").IncomingMessage} request
 * @param {import("node:http").ServerResponse} response
 */
async function agree(request, response) {
  const grant = new provider.Grant({ accountId: "ada", clientId: "client" });
  grant.addOIDCScope("offline_access");
  grant.addResourceScope(RESOURCE, SCOPE);
  const grantId = await grant.save();
  grants.push(grantId);
  await provider.interactionFinished(request, response, {
    login: { accountId: "ada" },
    consent: { grantId },
    select_account: {},
  });
}

/**
 * @param {string} start
 * @param {string | null} code
 */
async function playPerson(start, code) {
  /** @type {Map<string, string>} */
  const cookies = new Map();
  /**
   * @param {string} address
   * @param {Record<string, string>} [form]
   * @returns {Promise<string>}
   */
  async function visit(address, form) {
    const response = await fetch(address.replace("//localhost", "//127.0.0.1"), {
      redirect: "manual",
      headers: { cookie: [...cookies.values()].join("; ") },
      ...(form && { method: "POST", body: new URLSearchParams(form) }),
    });
    for (const cookie of response.headers.getSetCookie()) {
      cookies.set(cookie.split("=")[0], cookie.split(";")[0]);
    }
    const next = response.headers.get("location");
    return next ? visit(new URL(next, address).href) : response.text();
  }
  const page = await visit(start);
  if (!code) {
    return page;
  }
  const xsrf = /name="xsrf" value="([^"]+)"/.exec(page)?.[1] ?? "";
  return visit(start, { xsrf, user_code: code, confirm: "yes" });
}

const serveProvider = provider.callback();
server.on("request", async (request, response) => {
  const { pathname, searchParams } = new URL(request.url ?? "", origin);
  if (pathname.startsWith("/interaction/")) {
    await agree(request, response);
  } else if (pathname === "/person") {
    response.end(await playPerson(searchParams.get("url") ?? "", searchParams.get("code")));
  } else if (pathname === "/revoke") {
    await Promise.all(grants.map((id) => provider.RefreshToken.revokeByGrantId(id)));
    response.end();
  } else {
    if (pathname.endsWith("/authorize")) {
      // The standard drops offline_access unless consent is asked for. Entra ID does not.
      searchParams.set("prompt", `consent ${searchParams.get("prompt") ?? ""}`.trim());
      request.url = `${pathname}?${searchParams}`;
    }
    await serveProvider(request, response);
  }
});
console.log(`listening at ${origin}`);
