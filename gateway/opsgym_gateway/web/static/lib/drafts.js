// Keeps what a player has typed and not yet sent, and the view's own memory, so that a reload loses neither.

import { getStored, setStored } from "./storage.js";

const FIELDS = ":is(input, select, textarea)[data-key]";

export function draftsOf(id) {
  const name = `drafts.${id}`;
  const { typed = {}, memory = {} } = JSON.parse(getStored(name)) ?? {};
  const save = () => setStored(name, JSON.stringify({ typed, memory }));

  function keep({ target }) {
    if (!target.matches(FIELDS)) return;
    typed[target.dataset.key] = target.value;
    save();
  }

  /** Fills in the fields after a redraw. A field's `input` event may add more fields, as a menu of kinds does. */
  function restore(element) {
    element.addEventListener("input", keep);
    const filled = new Set();
    const isWaiting = (each) => !filled.has(each) && Object.hasOwn(typed, each.dataset.key);
    while (true) {
      const field = [...element.querySelectorAll(FIELDS)].find(isWaiting);
      if (!field) break;
      filled.add(field);
      field.value = typed[field.dataset.key];
      field.dispatchEvent(new Event("input"));
    }
    save();
  }

  /** Empties a form whose move has been played. */
  function sent(form) {
    for (const each of form.querySelectorAll(FIELDS)) delete typed[each.dataset.key];
    form.reset();
  }

  return { memory, restore, sent, discard: () => setStored(name, null) };
}
