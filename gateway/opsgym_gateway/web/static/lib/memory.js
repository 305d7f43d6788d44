// What the browser remembers. A frame may be denied storage, and then a value lasts as long as the page.

const fallback = new Map();

export function recall(name) {
  try {
    return sessionStorage.getItem(`opsgym.${name}`) ?? localStorage.getItem(`opsgym.${name}`);
  } catch {
    return fallback.get(name) ?? null;
  }
}

/** For this tab alone, unless it is `lasting`. Null forgets it. */
export function remember(name, value, lasting = false) {
  fallback.set(name, value);
  try {
    for (const store of [sessionStorage, localStorage]) store.removeItem(`opsgym.${name}`);
    if (value !== null) (lasting ? localStorage : sessionStorage).setItem(`opsgym.${name}`, value);
  } catch {
    // The fallback has it.
  }
}
