// The router. A page is a module whose default export takes `{id, query, signal}` and returns the page's content.

import { empty, errorPage, loading } from "./components/page-states.js";
import { currentAddress, to } from "./lib/address.js";
import { fill, h } from "./lib/dom.js";
import { ignoreRepeatedPresses } from "./lib/repeated-presses.js";
import { themeSwitch } from "./lib/theme.js";

// For each address: the module under pages/, and the section of the menu that it is in.
const PAGES = new Map([
  ["", ["new-episode", "play"]],
  ["play", ["new-episode", "play"]],
  ["play/ID", ["play", "play"]],
  ["watch", ["new-evaluation", "watch"]],
  ["evaluations", ["evaluations", "evaluations"]],
  ["evaluations/ID", ["evaluation", "evaluations"]],
  ["leaderboard", ["leaderboard", "evaluations"]],
  ["compare", ["compare", "evaluations"]],
  ["history", ["history", "history"]],
  ["episodes/ID", ["episode", "history"]],
  ["side-by-side", ["side-by-side", "history"]],
  ["datasets", ["datasets", "datasets"]],
  ["dataset", ["dataset", "datasets"]],
  ["api", ["api-reference", "api"]],
  ["key", ["key", "key"]],
]);

const main = document.querySelector("main");
let navigation;

async function content(module, request) {
  if (!module) return [h("h1", "No such page"), empty("Check the address.", ["Go to the start", to("")])];
  try {
    return await (await import(`./pages/${module}.js`)).default(request);
  } catch (error) {
    return error.status === 401 ? (await import("./pages/key.js")).default({ error: error }) : errorPage(error);
  }
}

async function show() {
  const first = !navigation;
  navigation?.abort();
  navigation = new AbortController();
  const { signal } = navigation;
  const { path, query } = currentAddress();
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

ignoreRepeatedPresses(main);
themeSwitch(document.querySelector("#theme"));
document.querySelector("#skip").addEventListener("click", () => main.focus());
addEventListener("hashchange", show);
show();
