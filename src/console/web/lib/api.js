// Calls to /v1. Paths and answers are typed from the OpenAPI document.

import { MINUTE, SECOND } from "./format.js";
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

/** @typedef {{ query?: Query, body?: unknown, headers?: Record<string, string> }} Options `query.id` fills the path's `{id}`. */

/** After this much silence the page says that it is still waiting, with a `waiting` event. */
const SLOW_MS = 8 * SECOND;
const SILENT_READ_MS = MINUTE;
/** Longer than the service gives a write, and time for the preview of a large repair. */
const SILENT_WRITE_MS = 10 * MINUTE;

let slowCalls = 0;

/** @param {number} limit */
function watchSilence(limit) {
  const controller = new AbortController();
  /** @type {ReturnType<typeof setTimeout>[]} */
  let timers = [];
  let isSlow = false;
  /** @param {boolean} now */
  const setSlow = (now) => {
    slowCalls += Number(now) - Number(isSlow);
    isSlow = now;
    dispatchEvent(new CustomEvent("waiting", { detail: slowCalls > 0 }));
  };
  const stop = () => {
    timers.forEach(clearTimeout);
    if (isSlow) setSlow(false);
  };
  const restart = () => {
    stop();
    timers = [setTimeout(() => setSlow(true), SLOW_MS), setTimeout(() => controller.abort(), limit)];
  };
  restart();
  return { signal: controller.signal, restart, stop };
}

/**
 * Gives the answer once all of it has come.
 * @param {Request} request
 */
async function fetchWhole(request) {
  const isRead = request.method === "GET" || new URL(request.url).searchParams.get("dry_run") === "true";
  const silence = watchSilence(request.method === "GET" ? SILENT_READ_MS : SILENT_WRITE_MS);
  let trouble = "The service did not answer.";
  try {
    const response = await fetch(request, { signal: silence.signal });
    trouble = "The answer broke off before its end.";
    const reader = response.body?.getReader();
    /** @type {BlobPart[]} */
    const parts = [];
    for (let part = await reader?.read(); part?.value; part = await reader?.read()) {
      parts.push(part.value);
      silence.restart();
    }
    return new Response(parts.length ? new Blob(parts) : null, response);
  } catch {
    const advice = isRead
      ? "Check the connection and try again."
      : "It may still have acted: look before you try again.";
    throw new ApiError(0, `${trouble} ${advice}`);
  } finally {
    silence.stop();
  }
}

/**
 * @param {string} method
 * @param {string} path
 * @param {Options} options
 */
export async function send(method, path, { query = {}, body, headers } = {}) {
  const { id, ...rest } = query;
  const request = new Request(path.replace("{id}", encodeURIComponent(String(id))) + queryString(rest), {
    method,
    headers: { authorization: `Bearer ${token()}`, "content-type": "application/json", ...headers },
    body: body instanceof Blob ? body : JSON.stringify(body),
  });
  const response = await fetchWhole(request);
  if (response.ok) return response;
  const { detail = `The service answered ${response.status}.` } = await response.json().catch(() => ({}));
  // The refusal of a link's token, or of one that has since been replaced, says nothing about the session.
  if (response.status === 401 && request.headers.get("authorization") === `Bearer ${token()}`) endSession(detail);
  throw new ApiError(response.status, detail, response.headers.get("x-request-id"));
}

/** @param {Response} response */
export const jsonOf = (response) =>
  response.json().catch(() => {
    throw new ApiError(0, "What answered is not the service. A proxy or a network's sign-in page may be in the way.");
  });

/**
 * @template {PathWith<"get">} Path
 * @param {Path} path
 * @param {QueryOf<Path, "get">} [query]
 * @returns {Promise<Answer<Path, "get">>}
 */
export async function get(path, query) {
  return jsonOf(await send("GET", path, { query }));
}

/**
 * @template {PathWith<"post">} Path
 * @param {Path} path
 * @param {unknown} body
 * @param {QueryOf<Path, "post">} [query]
 * @returns {Promise<Answer<Path, "post">>}
 */
export async function post(path, body, query) {
  return jsonOf(await send("POST", path, { query, body }));
}

/**
 * @param {unknown} error
 * @param {number[]} statuses
 */
export const failedWith = (error, ...statuses) => error instanceof ApiError && statuses.includes(error.status);

/** @typedef {{ policy: Required<Api<"Policy">>, etag: string }} VersionedPolicy */

/** @returns {Promise<VersionedPolicy>} */
export async function readPolicy() {
  const response = await send("GET", "/v1/policy");
  return { policy: await jsonOf(response), etag: response.headers.get("etag") ?? "" };
}

/**
 * Fails with 412 if someone else has changed the policy since `etag`.
 * @param {VersionedPolicy} changed
 */
export async function writePolicy({ policy, etag }) {
  await send("PUT", "/v1/policy", { body: policy, headers: { "if-match": etag } });
}
