// Draws the page that the address names. A page is a function of `{id, query, signal}` that gives its content.

import { here, to } from "./lib/address.js";
import { fill, h } from "./lib/dom.js";
import { singlePresses } from "./lib/presses.js";
import { themeSwitch } from "./lib/theme.js";
import { empty, failure, loading } from "./parts/states.js";

// For each address: the module under pages/, and the section of the menu that it is in.
const PAGES = new Map([
  ["", ["choose", "play"]],
  ["play", ["choose", "play"]],
  ["play/ID", ["play", "play"]],
  ["watch", ["watch", "watch"]],
  ["evaluations", ["evaluations", "evaluations"]],
  ["evaluations/ID", ["evaluation", "evaluations"]],
  ["leaderboard", ["leaderboard", "evaluations"]],
  ["compare", ["compare", "evaluations"]],
  ["history", ["history", "history"]],
  ["episodes/ID", ["episode", "history"]],
  ["side-by-side", ["side-by-side", "history"]],
  ["api", ["reference", "api"]],
  ["key", ["key", "key"]],
]);

const main = document.querySelector("main");
let visit;

async function content(module, request) {
  if (!module) return [h("h1", "No such page"), empty("Check the address.", ["Go to the start", to("")])];
  try {
    return await (await import(`./pages/${module}.js`)).default(request);
  } catch (error) {
    return error.status === 401 ? (await import("./pages/key.js")).default({ refusal: error }) : failure(error);
  }
}

async function show() {
  const first = !visit;
  visit?.abort();
  visit = new AbortController();
  const { signal } = visit;
  const { path, query } = here();
  const [, name, id] = path.match(/^(.*?)(?:\/(\w+))?\/?$/);
  const [module, section] = PAGES.get(id ? `${name}/ID` : name) ?? [];
  for (const link of document.querySelectorAll("#top nav a")) {
    link.ariaCurrent = link.hash === to(section) ? "page" : null;
  }
  main.ariaBusy = "true";
  fill(main, loading());
  const drawn = await content(module, { id, query, signal });
  if (signal.aborted) return;
  fill(main, drawn);
  main.ariaBusy = "false";
  document.title = `${main.querySelector("h1").textContent} · opsgym`;
  scrollTo(0, 0);
  if (!first) main.focus({ preventScroll: true });
}

singlePresses(main);
themeSwitch(document.querySelector("#theme"));
document.querySelector("#skip").addEventListener("click", () => main.focus());
addEventListener("hashchange", show);
show();
