// Spatial: the floor plan, and the question on it.

import { button, card, field, fold, form, h, menu, submit, title } from "../../static/view-kit.js";
import { AISLES, itemsOf, ROWS, ZONES, zoneOf } from "./floor.js";

export const summarise = ({ answer, choice, zone, nearest }) => ({
  name: "answer",
  detail: [choice, zone, nearest, answer].filter(Boolean).join(", "),
});

export function draw({ observation: { scene_description: prose, question, hints }, act }) {
  const items = itemsOf(prose);
  return h(
    ".columns",
    card(
      "Question",
      h("p.lead", question ?? "No question is left."),
      act && answers(hints[0], items, act),
      fold("prose", "The floor in words, which is all that an agent gets", () => h("p.text", prose)),
    ),
    card("Floor plan", plan(items, question ?? ""), h(".legend", ZONES.map(zoneKey), h("span.bare", "North is up."))),
  );
}

const zoneKey = (name, index) => h("span", { class: `zone-${index}` }, title(name.toLowerCase()));

function plan(items, question) {
  const cell = (aisle, row) => {
    const item = items.find((each) => each.aisle === aisle && each.row === row);
    const box = item && h(".item", { class: question.includes(item.id) && "asked" }, h("b", item.id), item.name);
    return h("td", { class: `zone-${zoneOf(aisle, row)}` }, box);
  };
  const line = (_, index) =>
    h(
      "tr",
      h("th", { scope: "row" }, index + 1),
      AISLES.map((_, aisle) => cell(aisle, index + 1)),
    );
  return h(
    "table.floor",
    { "aria-label": "Floor plan" },
    h(
      "thead",
      h(
        "tr",
        h("td"),
        AISLES.map((name) => h("th", { scope: "col" }, name)),
      ),
    ),
    h("tbody", Array.from({ length: ROWS }, line)),
  );
}

/** An observation gives the kind of question only through its hint, which is the answer format shown to agents. */
function answers(hint, items, act) {
  const named = items.map(({ id, name }) => [id, `${id} ${name}`]);
  const zones = ZONES.map((name) => [name, title(name.toLowerCase())]);
  if (hint.includes("Part1")) {
    return form(
      "inline",
      ({ zone, nearest }) => act({ zone, nearest }),
      field("Zone", menu("zone", zones, { "data-key": "zone" })),
      field("Nearest item", menu("nearest", named, { "data-key": "nearest" })),
      submit("Answer"),
    );
  }
  const plain = (...values) => values.filter((each) => hint.includes(each)).map((each) => [each, title(each)]);
  const choices = hint.includes("yes")
    ? plain("yes", "no")
    : hint.includes("zone")
      ? zones
      : [...named, ...plain("none")];
  const one = ([choice, label]) => button(label, () => act({ choice }));
  return h(".row", { role: "group", "aria-label": "Answers" }, choices.map(one));
}
