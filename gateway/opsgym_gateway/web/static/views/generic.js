// The default view: an observation as lists, and a form made from its action's schema.

import { form, submit } from "../components/controls.js";
import { card, data } from "../components/layout.js";
import { schemaForm } from "../components/schema-form.js";
import { h } from "../lib/dom.js";
import { words } from "../lib/format.js";

export function draw({ observation, act, detail }) {
  const fields = act && schemaForm(detail.schemas.action);
  return [
    card("Observation", data(observation)),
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
