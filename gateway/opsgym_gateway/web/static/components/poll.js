// Keeps a page up to date.

import { fill } from "../lib/dom.js";
import { errorNotice } from "./page-states.js";

const SHORTEST_MS = 400;

/** Calls `refresh` until it returns false or the page is left. Errors show in `notice`, and transient ones are retried. */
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
      // A slow answer means a busy server or a large evaluation, so polling slows down.
      pause = Math.min(10_000, Math.max(SHORTEST_MS, 3 * (performance.now() - started)));
    } catch (error) {
      fill(notice, errorNotice(error, error.isTransient ? "This page keeps trying." : "Reload the page to try again."));
      if (!error.isTransient) return;
      pause = 2000;
    }
  }
}
