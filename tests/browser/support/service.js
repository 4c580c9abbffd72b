// The real binary, on a private Postgres and a free loopback port.

import { execFileSync, spawn } from "node:child_process";
import { createHmac, randomBytes } from "node:crypto";
import { once } from "node:events";
import { chmodSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

const BINARY = process.env.DATELINE_BINARY ?? join(import.meta.dirname, "../../../target/debug/dateline");

/** @typedef {Awaited<ReturnType<typeof startService>>} Service */

/**
 * @param {string[]} command
 * @param {Record<string, string>} settings
 */
export async function startService(command, settings = {}) {
  const scratch = mkdtempSync(join(tmpdir(), "dateline-console-"));
  // Under root, Postgres runs as another user, who has to get through to its folder.
  chmodSync(scratch, 0o711);
  const env = {
    PATH: process.env.PATH,
    HOME: process.env.HOME,
    DATELINE_DATA_DIR: join(scratch, "data"),
    DATELINE_JWT_SECRET: randomBytes(32).toString("hex"),
    ...settings,
  };
  const child = spawn(BINARY, [...command, "--listen", "127.0.0.1:0"], { env });
  const exited = once(child, "exit");
  let [printed, log] = ["", ""];
  child.stderr.on("data", (text) => (log += text));
  /** @type {string} */
  const url = await new Promise((resolve, reject) => {
    exited.then(() => reject(new Error(`the service did not start:\n${log}`)), reject);
    child.stdout.on("data", (text) => {
      const address = /^listening on (\S+)\n/m.exec((printed += text));
      if (address) resolve(address[1]);
    });
  });

  /**
   * @param {string} roles With commas between them.
   * @param {string[]} flags
   */
  const token = (roles, sub = "tester", flags = []) =>
    execFileSync(BINARY, ["token", "--role", roles, "--sub", sub, "--source", "*", ...flags], {
      env,
      encoding: "utf8",
    }).trim();
  const everyRole = token("ingest,analyst,auditor,admin", "setup");

  return {
    url,
    token,
    /**
     * A token that expires sooner than the command line allows.
     * @param {number} seconds
     * @param {string} role
     * @param {string} sub
     */
    tokenFor(seconds, role, sub) {
      const claims = { sub, roles: [role], aud: "dateline", exp: Math.ceil(Date.now() / 1000) + seconds };
      const signed = [{ alg: "HS256" }, claims]
        .map((it) => Buffer.from(JSON.stringify(it)).toString("base64url"))
        .join(".");
      return `${signed}.${createHmac("sha256", env.DATELINE_JWT_SECRET).update(signed).digest("base64url")}`;
    },
    printed: () => printed,
    log: () => log,
    /**
     * Calls the API with every role, and fails unless it succeeds.
     * @param {string} method
     * @param {string} path
     * @param {unknown} [body]
     */
    async api(method, path, body) {
      const headers = { authorization: `Bearer ${everyRole}`, "content-type": "application/json" };
      const response = await fetch(url + path, { method, headers, body: JSON.stringify(body) });
      if (!response.ok) throw new Error(`${method} ${path}: ${await response.text()}`);
      return response.json();
    },
    async stop() {
      child.kill();
      await exited;
      rmSync(scratch, { recursive: true, force: true });
    },
  };
}
