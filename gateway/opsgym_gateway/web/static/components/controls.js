// Form controls, each with its label.

import { h } from "../lib/dom.js";
import { words } from "../lib/format.js";

export const field = (label, control, hint) => h("label.field", h("span", label), control, hint && h("small", hint));
export const input = (name, more) => h("input", { name, autocomplete: "off", ...more });
export const submit = (text, more) => h("button.primary", { type: "submit", ...more }, text);
export const button = (text, onclick, more) => h("button", { type: "button", onclick, ...more }, text);

export function integer(name, value, min, more) {
  return input(name, { type: "number", value, min, max: Number.MAX_SAFE_INTEGER, required: true, ...more });
}

/** A choice is a value, or `[value, label]`. */
export function select(name, choices, chosen, more) {
  const option = (choice) => {
    const [value, label] = Array.isArray(choice) ? choice : [choice, words(choice)];
    return h("option", { value, selected: value === chosen }, label);
  };
  return h("select", { name, ...more }, choices.map(option));
}

/** A menu that starts blank, and must be answered. */
export const menu = (name, choices, more) =>
  select(name, [["", "Choose"], ...choices], "", { required: true, ...more });

/** A radio button, drawn as a tile. */
export function tile(attributes, ...content) {
  return h("label.tile", h("input", { type: "radio", ...attributes }), h("span", content));
}

/** `send` gets the values by name, including the value of the button that was pressed. */
export function form(kind, send, ...content) {
  const onsubmit = (event) => {
    event.preventDefault();
    const values = new FormData(event.currentTarget, event.submitter);
    send(Object.fromEntries(values), values);
  };
  const element = h(`form.${kind}`, { onsubmit }, content);
  // A browser cannot point at a bad value in a closed section, and would say nothing.
  element.addEventListener("invalid", ({ target }) => unfoldAround(target), { capture: true });
  return element;
}

export function unfoldAround(element) {
  for (let each = element; each; each = each.parentElement) if (each.matches("details")) each.open = true;
}

export const SPLITS = ["train", "validation", "test", "private"];

/** Checkboxes for the rows of a table, and a button that passes the two ticked ids to `take`, in the order ticked. */
export function pairPicker(text, take) {
  const picked = new Set();
  const action = button(text, () => take(...picked), { disabled: true });
  const box = (id, label) => {
    const onchange = () => {
      if (!picked.delete(id)) picked.add(id);
      action.disabled = picked.size !== 2;
    };
    return h("input", { type: "checkbox", "aria-label": label, "data-key": id, checked: picked.has(id), onchange });
  };
  return { action, box };
}
