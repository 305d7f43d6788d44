// Calls the REST API with the user's key.

import { queryString } from "./address.js";
import { getStored } from "./storage.js";

export class Problem extends Error {
  constructor({ status, code, detail }) {
    super(detail);
    Object.assign(this, { status, code });
  }

  /** The same request may work in a moment. */
  get isTransient() {
    return [0, 429, 502, 503, 504].includes(this.status);
  }
}

// `location.href` is not used, because `fetch` rejects a URL that holds a password.
const BASE = location.origin + location.pathname;
const UNREACHABLE = { status: 0, code: "unreachable", detail: "The server did not answer, or the connection broke." };

async function send(path, { query, key = getStored("key"), headers, read = (reply) => reply.json(), ...init }) {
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
  // A proxy's error page is not a problem document.
  const document = await reply.json().catch(() => ({}));
  throw new Problem({ detail: `The server answered ${reply.status}.`, ...document, status: reply.status });
}

const RATE_LIMIT_TRIES = 5;

/** Waits out a rate limit, since one page can need more requests than its key may make in a second. */
async function sendRead(path, request) {
  for (let tries = 1; ; tries++) {
    try {
      return await send(path, request);
    } catch (error) {
      if (error.status !== 429 || tries === RATE_LIMIT_TRIES) throw error;
      await new Promise((wake) => setTimeout(wake, 1000 * tries * (1 + Math.random() / 2)));
    }
  }
}

export const get = (path, query, more) => sendRead(path, { query, ...more });
export const upload = (path, form) => send(path, { method: "POST", body: form });
export const remove = (path) => send(path, { method: "DELETE" });

export const post = (path, body = {}, headers = {}) => send(path, jsonPost(body, headers));

function jsonPost(body, headers) {
  return { method: "POST", body: JSON.stringify(body), headers: { "Content-Type": "application/json", ...headers } };
}

/** Returns a `post` that reuses its Idempotency-Key when the same request is sent again after a failure. */
export function idempotentPost() {
  let last, key;
  return async (path, body) => {
    const request = JSON.stringify([path, body]);
    if (request !== last) [last, key] = [request, crypto.getRandomValues(new Uint32Array(4)).join("-")];
    const created = await post(path, body, { "Idempotency-Key": key });
    last = null;
    return created;
  };
}

/** An environment's details for the task, config and options of an episode or an evaluation's task. */
export function environment({ env, task, config, options }) {
  // A dataset's options hold its policy and all its labels, which can be too long for a URL.
  return sendRead(`v1/envs/${encodeURIComponent(env)}`, jsonPost({ task, config, options }));
}

export const episode = (id) => get(`v1/episodes/${encodeURIComponent(id)}`);
