// Any environment: its observation as lists, and a form made from its action's schema.

import { h } from "../lib/dom.js";
import { words } from "../lib/format.js";
import { form, submit } from "../parts/controls.js";
import { card, data } from "../parts/layout.js";
import { schemaForm } from "../parts/schema-form.js";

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

export function listed(fields) {
  const line = ([name, value]) => `${words(name)}: ${typeof value === "string" ? value : JSON.stringify(value)}`;
  return Object.entries(fields ?? {})
    .filter(([, value]) => value !== null)
    .map(line)
    .join("\n");
}

export const gist = (action) => ({ name: "action", detail: listed(action) });
