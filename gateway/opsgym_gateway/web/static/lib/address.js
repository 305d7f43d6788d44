// Builds and reads the app's addresses. They are URL fragments, so the server has one page and any path prefix works.

/** Leaves out empty values, and repeats the name for each value of a list. */
export function queryString(query = {}) {
  const pairs = query instanceof URLSearchParams ? [...query] : Object.entries(query);
  const given = pairs
    .flatMap(([name, value]) => [value].flat().map((each) => [name, each ?? ""]))
    .filter(([, value]) => value !== "");
  return given.length ? `?${new URLSearchParams(given)}` : "";
}

export const to = (path, query) => `#/${path}${queryString(query)}`;

export function currentAddress() {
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
export function replaceAddress(path, query) {
  try {
    history.replaceState(null, "", to(path, query));
  } catch {
    // Safari refuses more than ten changes a second, which a dragged slider can exceed.
  }
}
