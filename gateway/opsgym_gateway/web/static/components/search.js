// Finds text in an episode's steps. A closed section has not been drawn yet, so the search reads its value.

import { fold } from "./layout.js";

const values = new WeakMap();
const openedBySearch = new WeakSet();

const texts = (value) => (value && typeof value === "object" ? Object.values(value).flatMap(texts) : [value ?? ""]);

/** `wanted` is in lower case. */
export const contains = (value, wanted) => texts(value).join("\n").toLowerCase().includes(wanted);

/** A `fold` that a search opens if `value` has a hit. */
export function searchableFold(key, summary, value, content) {
  const details = fold(key, summary, content);
  values.set(details, value);
  return details;
}

/** Opens the sections that have a hit, and closes those that an earlier search opened. */
export function revealHits(element, wanted) {
  for (const each of element.querySelectorAll("details")) {
    if (wanted && contains(values.get(each), wanted)) {
      if (!each.open) openedBySearch.add(each);
      each.open = true;
    } else if (openedBySearch.delete(each)) each.open = false;
  }
}
