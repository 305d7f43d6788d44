// The REST API, with the user's key.

import { queryString } from "./address.js";
import { recall } from "./memory.js";

export class Problem extends Error {
  constructor({ status, code, detail }) {
    super(detail);
    Object.assign(this, { status, code });
  }

  /** The same request may work in a moment. */
  get passing() {
    return [0, 429, 502, 503, 504].includes(this.status);
  }
}

// Not the whole address, which `fetch` refuses if it holds a password.
const BASE = location.origin + location.pathname;
const UNREACHABLE = { status: 0, code: "unreachable", detail: "The server did not answer, or broke off." };

async function send(path, { query, key = recall("key"), headers, read = (reply) => reply.json(), ...init }) {
  const authorization = key ? { Authorization: `Bearer ${key}` } : {};
  let reply;
  try {
    reply = await fetch(new URL(path + queryString(query), BASE), {
      ...init,
      headers: { ...headers, ...authorization },
    });
    if (reply.ok) return await read(reply);
  } catch {
    throw new Problem(UNREACHABLE);
  }
  // A proxy's error page is no problem document.
  const document = await reply.json().catch(() => ({}));
  throw new Problem({ detail: `The server answered ${reply.status}.`, ...document, status: reply.status });
}

export const get = (path, query, more) => send(path, { query, ...more });

export function post(path, body = {}, headers = {}) {
  headers = { "Content-Type": "application/json", ...headers };
  return send(path, { method: "POST", body: JSON.stringify(body), headers });
}

/** A `post` that creates one thing, however often the same request is sent again after a lost reply. */
export function creator() {
  let last, key;
  return async (path, body) => {
    const request = JSON.stringify([path, body]);
    if (request !== last) [last, key] = [request, crypto.getRandomValues(new Uint32Array(4)).join("-")];
    const created = await post(path, body, { "Idempotency-Key": key });
    last = null;
    return created;
  };
}

/** An environment as an episode, or the plan for one, has it. */
export function environment({ env, task, config = {}, options = {} }) {
  const query = { task, config: JSON.stringify(config), options: JSON.stringify(options) };
  return get(`v1/envs/${encodeURIComponent(env)}`, query);
}

export const episode = (id) => get(`v1/episodes/${encodeURIComponent(id)}`);
