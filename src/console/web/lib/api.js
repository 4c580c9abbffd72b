// Calls to /v1. Paths and answers are typed from the OpenAPI document.

import { queryString } from "./route.js";
import { endSession, token } from "./session.js";

/** @import { Query } from "./route.js" */

export class ApiError extends Error {
  /**
   * @param {number} status 0 if no answer came.
   * @param {string} detail
   * @param {string | null} requestId
   */
  constructor(status, detail, requestId = null) {
    super(detail);
    this.status = status;
    this.requestId = requestId;
  }
}

/**
 * `query.id` fills the path's `{id}`.
 * @param {string} method
 * @param {string} path
 * @param {{ query?: Query, body?: unknown, headers?: Record<string, string> }} options
 */
export async function send(method, path, { query = {}, body, headers } = {}) {
  const { id, ...rest } = query;
  const request = new Request(path.replace("{id}", encodeURIComponent(String(id))) + queryString(rest), {
    method,
    headers: { authorization: `Bearer ${token()}`, "content-type": "application/json", ...headers },
    body: JSON.stringify(body),
  });
  const response = await fetch(request).catch(() => {
    throw new ApiError(0, "The service did not answer. Check the connection and try again.");
  });
  if (response.ok) return response;
  const { detail = `The service answered ${response.status}.` } = await response.json().catch(() => ({}));
  if (response.status === 401) endSession(detail);
  throw new ApiError(response.status, detail, response.headers.get("x-request-id"));
}

/**
 * @template {PathWith<"get">} Path
 * @param {Path} path
 * @param {QueryOf<Path, "get">} [query]
 * @returns {Promise<Answer<Path, "get">>}
 */
export async function get(path, query) {
  return (await send("GET", path, { query })).json();
}

/**
 * @template {PathWith<"post">} Path
 * @param {Path} path
 * @param {unknown} body
 * @param {QueryOf<Path, "post">} [query]
 * @returns {Promise<Answer<Path, "post">>}
 */
export async function post(path, body, query) {
  return (await send("POST", path, { query, body })).json();
}

/** @typedef {{ policy: Required<Api<"Policy">>, etag: string }} VersionedPolicy */

/** @returns {Promise<VersionedPolicy>} */
export async function readPolicy() {
  const response = await send("GET", "/v1/policy");
  return { policy: await response.json(), etag: response.headers.get("etag") ?? "" };
}

/**
 * Fails with 412 if someone else has changed the policy since `etag`.
 * @param {VersionedPolicy} changed
 */
export async function writePolicy({ policy, etag }) {
  await send("PUT", "/v1/policy", { body: policy, headers: { "if-match": etag } });
}
