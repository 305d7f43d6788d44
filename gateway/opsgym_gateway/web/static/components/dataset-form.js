// Uploads a file, and lets the user pick its columns from a preview.

import { go } from "../lib/address.js";
import * as api from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { count, number } from "../lib/format.js";
import { field, form, input, select, submit } from "./controls.js";
import { muted, table } from "./layout.js";
import { errorNotice, exclusive, loading } from "./page-states.js";

const USES = [
  ["", "Not used"],
  ["text", "Text"],
  ["label", "Label"],
  ["context", "Context"],
];
const EXAMPLES_SHOWN = 3;

const refusal = (detail) => new api.Problem({ status: 422, detail });

function multipart(pairs) {
  const body = new FormData();
  for (const [name, value] of pairs) if (name && value) body.append(name, value);
  return body;
}

export function datasetForm(mostBytes) {
  const limit = `${number(mostBytes / 2 ** 20)} MiB`;
  const chooser = input("file", { type: "file", onchange: () => preview(chooser.files[0]) });
  const rest = h(".stack");
  let newest;

  async function preview(file, sheet) {
    const request = {};
    newest = request;
    fill(rest, file && loading());
    if (!file) return;
    let content;
    try {
      if (file.size > mostBytes)
        throw refusal(`${file.name} is over ${limit}, which is the most that this server takes.`);
      const found = await api.upload("v1/datasets/preview", multipart(Object.entries({ file, sheet })));
      const onchange = ({ target }) => preview(file, target.value);
      const sheets = found.sheets.map((each) => [each, each]);
      content = [
        sheets.length > 1 && field("Sheet", select("sheet", sheets, found.sheet, { onchange })),
        columnsForm(file, found),
      ];
    } catch (error) {
      content = errorNotice(error);
      // A browser reports no change if the same file is chosen again, as it is once the user has mended it.
      if (newest === request) chooser.value = "";
    }
    if (newest === request) fill(rest, content);
  }
  return [field("File", chooser, `CSV, TSV, JSON Lines, JSON, Parquet or .xlsx, of up to ${limit}.`), rest];
}

function columnsForm(file, { sheet, sampled, columns }) {
  const notice = h("");
  const uses = new Map(columns.map((each) => [each, select(null, USES, "", { "aria-label": `Use of ${each.name}` })]));
  const add = exclusive(notice)(async ({ name, holdout, policy }) => {
    const picked = columns.map((each) => [uses.get(each).value, each.name]);
    const many = (wanted) => picked.filter(([use]) => use === wanted).length;
    if (many("text") !== 1) throw refusal("Use exactly one column as Text.");
    if (!many("label")) throw refusal("Use at least one column as Label.");
    const fields = Object.entries({ file, sheet, name, policy, holdout: holdout && holdout / 100 });
    const added = await api.upload("v1/datasets", multipart([...fields, ...picked]));
    go("dataset", { name: `${added.name}@${added.version}` });
  });
  const describe = ({ name, distinct, examples }) => [
    h("strong", name),
    muted(` · ${count(distinct, "different value")}`),
    examples.slice(0, EXAMPLES_SHOWN).map((each) => h("small.clamped", each)),
  ];
  const shown = [
    ["Use", (each) => uses.get(each), "tick"],
    [`Column, from the first ${count(sampled, "row")}`, describe, "name"],
  ];
  const naming = {
    value: file.name
      .replace(/\.\w+$/, "")
      .replace(/[^\w.-]+/g, "-")
      .replace(/^[_.-]+/, "")
      .slice(0, 64),
    required: true,
    pattern: "[A-Za-z0-9][\\w.\\-]{0,63}",
    title: "Up to 64 letters, digits, full stops, hyphens and underscores, starting with a letter or a digit.",
  };
  return form(
    "stack",
    add,
    muted("The agent reads the Text column and any Context columns, and must answer each Label column."),
    table("Columns", shown, columns),
    h(
      ".fields",
      field("Name", input("name", naming), "A name that is in use gets a new version."),
      field(
        "Holdout, in percent",
        input("holdout", { type: "number", min: 1, max: 99 }),
        "The share for the test split. If empty, both splits have every row.",
      ),
    ),
    field(
      "Policy",
      h("textarea", { name: "policy", rows: 3 }),
      "Your rules for labelling, if any. The agent is given them.",
    ),
    notice,
    h("", submit("Add the dataset")),
  );
}
