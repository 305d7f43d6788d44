// Keeps a page up to date.

import { fill } from "../lib/dom.js";
import { errorNotice } from "./page-states.js";

const SHORTEST_MS = 400;
const LONGEST_MS = 10_000;

/** A restarting server, or a proxy before it, may answer with any error. Only a refused key will not mend itself. */
const mayPass = (error) => "status" in error && ![401, 403].includes(error.status);

/** Calls `refresh` until it returns false or the page is left. Errors show in `notice`, and are retried. */
export async function poll(signal, notice, refresh, pause = SHORTEST_MS) {
  while (true) {
    await new Promise((wake) => setTimeout(wake, document.hidden ? SHORTEST_MS : pause));
    if (signal.aborted) return;
    if (document.hidden) continue;
    const started = performance.now();
    try {
      const more = await refresh();
      fill(notice);
      if (!more) return;
      // A slow answer means a busy server, a large evaluation or a rate limit, so polling slows down.
      pause = Math.max(3 * (performance.now() - started), pause / 2);
    } catch (error) {
      fill(notice, errorNotice(error, mayPass(error) ? "Reconnecting…" : "Reload the page to try again."));
      if (!mayPass(error)) return;
      pause = Math.max(1000, 2 * pause);
    }
    pause = Math.min(LONGEST_MS, Math.max(SHORTEST_MS, pause));
  }
}
