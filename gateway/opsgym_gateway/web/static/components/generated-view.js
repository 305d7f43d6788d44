// The view of an environment that has none of its own: an observation as lists, and a form made from its action's schema.

import { h } from "../lib/dom.js";
import { words } from "../lib/format.js";
import { form, submit } from "./controls.js";
import { card, data } from "./layout.js";
import { schemaForm } from "./schema-form.js";

export function draw({ observation, act, detail }) {
  const fields = act && schemaForm(detail.schemas.action, { key: "action" });
  const { rules, ...rest } = observation;
  return [
    card("Observation", data(rules ? observation : rest)),
    act &&
      card(
        "Your move",
        form("stack", () => act(fields.read()), fields.node, h("", submit("Play"))),
      ),
  ];
}

export function fieldsAsText(fields) {
  const line = ([name, value]) => `${words(name)}: ${typeof value === "string" ? value : JSON.stringify(value)}`;
  return Object.entries(fields ?? {})
    .filter(([, value]) => value !== null)
    .map(line)
    .join("\n");
}

export const summarise = (action) => ({ name: "action", detail: fieldsAsText(action) });
