// Wraps the browser's storage. A frame may be denied storage, and then values last only until the page is closed.

const fallback = new Map();

export function getStored(name) {
  try {
    return sessionStorage.getItem(`opsgym.${name}`) ?? localStorage.getItem(`opsgym.${name}`);
  } catch {
    return fallback.get(name) ?? null;
  }
}

/** Stores a value for this tab only, or for every tab if `persistent`. Null removes it. */
export function setStored(name, value, persistent = false) {
  fallback.set(name, value);
  try {
    for (const store of [sessionStorage, localStorage]) store.removeItem(`opsgym.${name}`);
    if (value !== null) (persistent ? localStorage : sessionStorage).setItem(`opsgym.${name}`, value);
  } catch {
    // The value is already in `fallback`.
  }
}
