// Keeps a page up to date.

import { fill } from "../lib/dom.js";
import { trouble } from "./states.js";

const SHORTEST_MS = 400;

/** Calls `refresh` until it gives false or the page is left. A fault shows in `notice`, and one that may pass is waited out. */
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
      // A slow answer means a busy server or a large evaluation, so it is asked less often.
      pause = Math.min(10_000, Math.max(SHORTEST_MS, 3 * (performance.now() - started)));
    } catch (error) {
      fill(notice, trouble(error, error.passing ? "This page keeps trying." : "Reload the page to try again."));
      if (!error.passing) return;
      pause = 2000;
    }
  }
}
