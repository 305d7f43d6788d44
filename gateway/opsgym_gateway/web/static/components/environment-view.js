// Loads and draws the view that an environment's package ships. docs/new-environment.md gives a view's interface.

import * as api from "../lib/api.js";
import { h, redraw } from "../lib/dom.js";
import { observationAt } from "../lib/record.js";
import * as generated from "./generated-view.js";

const views = new Map(); // by environment: its module, or `{failure}`

/** Never fails. Call it before `summarise`, which otherwise gives the generated summary. */
export async function loadView(env) {
  if (views.get(env)?.draw) return;
  const folder = `views/${encodeURIComponent(env)}`;
  const address = (name) => new URL(`${folder}/${name}`, document.baseURI);
  try {
    const files = await api.get(folder);
    const styles = files.filter((name) => name.endsWith(".css")).map((name) => addStyles(address(name)));
    const [module] = await Promise.all([files.length ? import(address("view.js")) : generated, ...styles]);
    views.set(env, module);
  } catch (failure) {
    views.set(env, { failure });
  }
}

function addStyles(href) {
  return new Promise((onload, fail) => {
    const onerror = () => fail(new Error(`${href} did not load`));
    document.head.append(h("link", { rel: "stylesheet", href, onload, onerror }));
  });
}

/** An action as `{name, detail}`, for a list of steps. */
export function summarise(env, action) {
  try {
    const { name, detail } = (views.get(env)?.summarise ?? generated.summarise)(action);
    return { name, detail };
  } catch (error) {
    console.warn(error);
    return generated.summarise(action);
  }
}

/**
 * Returns `{node, show}`. `show(step)` draws the episode after that many steps, and `show(step, {act, detail})` lets it
 * be played. `drafts` keeps what the player has typed.
 */
export async function environmentView(record, drafts) {
  await loadView(record.env);
  const node = h(".stack.view", { class: `view-${record.env.replace(/\W/g, "-")}` });
  const memory = drafts?.memory ?? {};
  let solved, last;

  function solution() {
    solved ??= api.get(`v1/episodes/${record.id}/solution`).catch((error) => {
      solved = null;
      throw error;
    });
    return solved.then((reply) => reply.solution);
  }

  function content(given) {
    const view = views.get(record.env);
    try {
      if (view.failure) throw view.failure;
      return view.draw(given);
    } catch (error) {
      // An episode of an older version may have another shape, and must stay readable.
      console.warn(error);
      const message = `This environment's own view failed, so a generated one is shown. ${error}`;
      return [h("p.notice", { role: "alert" }, message), generated.draw(given)];
    }
  }

  function show(step, controls = {}) {
    last = [step, controls];
    const observation = observationAt(record, step);
    redraw(node, content({ observation, record, step, memory, solution, redraw: () => show(...last), ...controls }));
    drafts?.restore(node);
  }
  return { node, show };
}
