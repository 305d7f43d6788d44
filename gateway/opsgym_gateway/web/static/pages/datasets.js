// Lists the project's datasets, and adds one.

import { datasetForm } from "../components/dataset-form.js";
import { card, heading, link, table } from "../components/layout.js";
import { to } from "../lib/address.js";
import * as api from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, number, time } from "../lib/format.js";

export default async function datasets() {
  const { items, max_bytes } = await api.get("v1/datasets");
  const exactly = ({ name, version }) => `${name}@${version}`;
  const labels = (each) => Object.entries(each.labels).map(([column, many]) => `${column} (${count(many, "label")})`);
  const columns = [
    [
      "Dataset",
      (each) => [link(each.name, to("dataset", { name: exactly(each) })), h("small", `version ${each.version}`)],
      "name",
    ],
    ["Label columns", (each) => labels(each).join(", "), "name minor"],
    ["Rows", (each) => number(each.rows), "figure"],
    ["Added", (each) => time(each.added_at), "figure minor"],
    [h("span.unseen", "Action"), (each) => link("Evaluate", to("watch", { dataset: exactly(each) })), "figure"],
  ];
  return [
    heading(
      "Datasets",
      "Your own labelled tickets. Each row becomes an episode, in which an agent chooses the labels.",
    ),
    items.length > 0 && card(null, table("Datasets", columns, items)),
    card("Add a dataset", datasetForm(max_bytes)),
  ];
}
