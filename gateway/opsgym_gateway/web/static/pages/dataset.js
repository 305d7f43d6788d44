// Shows one version of a dataset, and deletes it.

import { meter } from "../components/charts.js";
import { button } from "../components/controls.js";
import { card, facts, heading, shortTable } from "../components/layout.js";
import { empty, exclusive } from "../components/page-states.js";
import { go, to } from "../lib/address.js";
import * as api from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { count, number, time } from "../lib/format.js";

const LABELS_SHOWN = 10;

const pathOf = (name) => `v1/datasets/${encodeURIComponent(name)}`;

export default async function dataset({ query }) {
  if (!query.get("name")) return [heading("Dataset"), empty("Choose a dataset first.", ["Datasets", to("datasets")])];
  const found = await api.get(pathOf(query.get("name")));
  const { name, version, rows, splits, holdout, text, context, labels, policy, notes, added_at } = found;
  const exactly = `${name}@${version}`;
  const [question, notice] = [h(""), h("")];
  const remove = exclusive(notice)(async () => {
    await api.remove(pathOf(exactly));
    go("datasets");
  });
  const ask = () => {
    const keep = button("Keep it", () => fill(question));
    const warning = h("span", "Delete this version for good? Stored episodes keep the rows that they played.");
    fill(question, h(".notice.row", { role: "alert" }, warning, button("Delete this version", remove), keep));
    keep.focus();
  };
  const sizes = Object.entries(splits).map(([split, many]) => `${number(many)} in ${split}`);
  return [
    heading(
      name,
      [count(rows, "row"), `version ${version}`, time(added_at)].map((each) => h("span", each)),
      button("Delete", ask),
      h("a.button.primary", { href: to("watch", { dataset: exactly }) }, "Evaluate an agent on it"),
    ),
    question,
    notice,
    notes.map((each) => h("p.notice.text", each)),
    card(
      null,
      facts(
        ["Text", text],
        ["Context", context.length > 0 && context.join(", ")],
        ["Splits", holdout ? sizes.join(", ") : "Each has every row."],
        ["Policy", policy && h("span.text", policy)],
      ),
    ),
    h(".columns", Object.entries(labels).map(labelCounts)),
  ];
}

function labelCounts([column, counts]) {
  // An object puts keys that are whole numbers first, whatever order the server gave.
  const rows = Object.entries(counts).sort(([, one], [, other]) => other - one);
  const columns = [
    ["Label", ([label]) => label, "name"],
    [h("span.unseen", "Share"), ([, many]) => meter(many / rows[0][1]), "wide"],
    ["Rows", ([, many]) => number(many), "figure"],
  ];
  return card(`Labels of ${column}`, shortTable(`Labels of ${column}`, columns, rows, LABELS_SHOWN));
}
