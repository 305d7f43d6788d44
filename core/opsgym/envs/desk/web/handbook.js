// The handbook: each kind of ticket, opening on the clauses that it lists.

import { fold, h } from "../../static/view-kit.js";

export function handbook(text) {
  const clauses = new Map([...text.matchAll(/^(\d+)\. (.*)$/gm)].map(([, number, clause]) => [number, clause]));
  const entries = [...text.matchAll(/^- (If .*?): (.*) Clauses ([\d, ]*)\.$/gm)];
  const list = (numbers) =>
    h(
      "ol.clauses",
      numbers.map((number) => h("li", { value: number }, clauses.get(number))),
    );
  const entry = ([, condition, remedy, numbers]) => {
    const summary = h("span", `${condition}: `, h("strong", remedy));
    return fold(condition, summary, () => list(numbers.match(/\d+/g) ?? []), entries.length === 1);
  };
  return h("section.card.handbook", h("h2", "Handbook"), h(".items", { "data-key": "handbook" }, entries.map(entry)));
}
