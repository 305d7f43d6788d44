// The app's own addresses. They live in the fragment, so the server has one page and any prefix works.

/** Leaves out what is empty, and repeats a name for a list. */
export function queryString(query = {}) {
  const pairs = query instanceof URLSearchParams ? [...query] : Object.entries(query);
  const given = pairs
    .flatMap(([name, value]) => [value].flat().map((each) => [name, each ?? ""]))
    .filter(([, value]) => value !== "");
  return given.length ? `?${new URLSearchParams(given)}` : "";
}

export const to = (path, query) => `#/${path}${queryString(query)}`;

export function here() {
  const [, path, query] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/);
  return { path, query: new URLSearchParams(query) };
}

export function reload() {
  dispatchEvent(new Event("hashchange"));
}

export function go(path, query) {
  const before = location.hash;
  location.hash = to(path, query);
  if (location.hash === before) reload();
}

/** Changes the address without drawing the page again. */
export function note(path, query) {
  try {
    history.replaceState(null, "", to(path, query));
  } catch {
    // Safari refuses more than ten a second, which a dragged slider can exceed.
  }
}
