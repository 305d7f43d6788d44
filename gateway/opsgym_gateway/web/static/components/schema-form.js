// Controls for a JSON schema. Each is `{node, read}`, and `read` gives undefined for what was left empty.

import { h } from "../lib/dom.js";
import { title, words } from "../lib/format.js";
import { button, field, input, select } from "./controls.js";

/**
 * `choices` narrows the fields that it names to those values, and `values` fills in those that it names. With `key`,
 * each control gets a `data-key` that starts with it, so that a draft of the form can be kept.
 */
export function schemaForm(schema, { root = schema, choices = {}, values = {}, key = null } = {}) {
  return control(schema, null, true, { root, choices, values, key, within: [] });
}

const under = (context, part) => ({ ...context, key: context.key && `${context.key}.${part}` });

/** Follows references, and drops null from a union. */
function resolved({ $ref, anyOf, oneOf, ...own }, root) {
  if ($ref) return { ...resolved(root.$defs[$ref.split("/").at(-1)], root), $ref, ...own };
  const all = anyOf ?? oneOf ?? (Array.isArray(own.type) ? own.type.map((type) => ({ type })) : null);
  if (!all) return own;
  const kinds = all.filter((each) => each.type !== "null");
  const rest = { ...own, type: undefined, nullable: kinds.length < all.length };
  return kinds.length === 1 ? { ...rest, ...resolved(kinds[0], root) } : { ...rest, kinds };
}

function control(given, name, required, context) {
  const schema = resolved(given, context.root);
  const { node, read } = kindOf(schema, name, required && !schema.nullable, context);
  return { node, read: () => read() ?? (required && schema.nullable ? null : undefined) };
}

function kindOf(schema, name, required, context) {
  const offered = Object.hasOwn(context.choices, name) ? context.choices[name] : schema.enum;
  if ("const" in schema) return { node: null, read: () => schema.const };
  if (offered) return choice(schema, name, required, offered, context);
  if (schema.kinds) return union(schema, name, required, context);
  if (schema.type === "boolean") return choice(schema, name, required, [true, false], context);
  if (["string", "integer", "number"].includes(schema.type)) return scalar(schema, name, required, context);
  if (schema.type === "array" && schema.items) {
    const item = (inner) => control(schema.items, null, true, inner);
    return repeated(name, context, item, (items) => (items.length || required ? items : undefined), schema.maxItems);
  }
  if (schema.properties) {
    // An optional object is drawn on demand if it has required fields or is recursive.
    const onDemand = !required && (schema.required?.length || context.within.includes(schema.$ref));
    if (onDemand)
      return repeated(
        name,
        context,
        (inner) => record(schema, null, true, inner),
        ([only]) => only,
        1,
      );
    return record(schema, name, required, context);
  }
  if (Object.keys(schema.additionalProperties ?? {}).length) {
    const pair = { properties: { name: { type: "string" }, value: schema.additionalProperties } };
    const entry = (inner) => record({ ...pair, required: ["name", "value"] }, null, true, inner);
    const joined = (pairs) => Object.fromEntries(pairs.map((each) => [each.name, each.value]));
    return repeated(name, context, entry, (pairs) => (pairs.length || required ? joined(pairs) : undefined));
  }
  return untyped(schema, name, required, context);
}

const labelled = (schema, name, element) => field(title(name ?? "value"), element, schema.description);
const group = (name, ...content) => (name ? h("fieldset", h("legend", title(name)), content) : h(".stack", content));

function choice(schema, name, required, offered, { values, key }) {
  const start = offered.map(String).indexOf(String(values[name] ?? schema.default));
  const blank = start < 0 ? [["", required ? "Choose" : ""]] : [];
  const options = [...blank, ...offered.map((each, index) => [index, words(each)])];
  const element = select(null, options, start, { required, "data-key": key });
  return { node: labelled(schema, name, element), read: () => offered[element.value] };
}

function scalar(schema, name, required, { values, key }) {
  const { type, minimum: min, maximum: max, maxLength: maxlength } = schema;
  const common = { required, value: values[name], placeholder: schema.default, "data-key": key };
  const numeric = { type: "number", step: type === "integer" ? 1 : "any", min, max };
  const element = input(null, { ...common, ...(type === "string" ? { maxlength } : numeric) });
  const read = () => (element.value === "" ? undefined : type === "string" ? element.value : element.valueAsNumber);
  return { node: labelled(schema, name, element), read };
}

function record(schema, name, required, context) {
  const inner = { ...context, within: [...context.within, schema.$ref] };
  const parts = Object.entries(schema.properties).map(([key, each]) => [
    key,
    control(each, key, schema.required?.includes(key) ?? false, under(inner, key)),
  ]);
  const read = () => {
    const given = parts.map(([key, part]) => [key, part.read()]).filter(([, value]) => value !== undefined);
    return given.length || required ? Object.fromEntries(given) : undefined;
  };
  return {
    node: group(
      name,
      h(
        ".fields",
        parts.map(([, part]) => part.node),
      ),
    ),
    read,
  };
}

function repeated(name, context, make, gather, most = Infinity) {
  const parts = new Map(); // by a number that is not reused, so that a removed entry's draft does not come back
  let lastNumber = 0;
  const noun = words(name ?? "entry");
  const add = button(`+ ${title(noun)}`, addAndFocus, { class: "quiet", "aria-label": `Add ${noun}` });
  // A draft holds only the values of fields, so this one holds the entries' numbers.
  const numbers = input(null, { type: "hidden", "data-key": context.key, oninput: restoreEntries });
  const node = h("", { role: "group", "aria-label": noun }, add, numbers);

  function restoreEntries() {
    for (const number of numbers.value.split(" ").map(Number)) if (number && !parts.has(number)) addEntry(number);
  }

  function changed() {
    add.disabled = parts.size >= most;
    numbers.value = [...parts.keys()].join(" ");
    numbers.dispatchEvent(new Event("input", { bubbles: true }));
  }

  function addEntry(number) {
    const part = make(under(context, number));
    const remove = () => {
      parts.delete(number);
      entry.remove();
      changed();
      add.focus();
    };
    const entry = h(".entry", part.node, button("×", remove, { class: "quiet", "aria-label": `Remove from ${noun}` }));
    lastNumber = number;
    add.disabled = parts.set(number, part).size >= most;
    return node.appendChild(entry);
  }

  function addAndFocus() {
    addEntry(lastNumber + 1)
      .querySelector("input, select, textarea, button")
      .focus();
    changed();
  }
  return { node, read: () => gather([...parts.values()].map((part) => part.read())) };
}

function union(schema, name, required, context) {
  const kinds = schema.kinds.map((each) => resolved(each, context.root));
  const names = kinds.map((each, index) => [index, each.title ?? each.type ?? `kind ${index + 1}`]);
  const [picker, slot] = [select(null, names, 0, { "data-key": under(context, "kind").key }), h("")];
  let part;
  const draw = () => {
    part = control(schema.kinds[picker.value], null, required, under(context, picker.value));
    slot.replaceChildren(part.node ?? "");
  };
  picker.addEventListener("input", draw);
  draw();
  return { node: group(name, field("Kind", picker), slot), read: () => part.read() };
}

/** A JSON text box, for a value whose schema gives no type. */
function untyped(schema, name, required, { key }) {
  const element = h("textarea", { rows: 2, required, placeholder: "JSON", "data-key": key });
  const read = () => (element.value.trim() ? JSON.parse(element.value) : undefined);
  element.addEventListener("input", () => {
    try {
      read();
      element.setCustomValidity("");
    } catch {
      element.setCustomValidity("That is not valid JSON.");
    }
  });
  return { node: labelled(schema, name, element), read };
}
