// The history's filter form. Its field names are the API's query parameters.

import { go, to } from "../lib/address.js";
import { h } from "../lib/dom.js";
import { title, words } from "../lib/format.js";
import { field, form, input, integer, SPLITS, select, submit } from "./controls.js";

const SORTS = ["newest", "oldest", "best", "worst", "longest", "shortest"];
const ENDINGS = ["completed", "step_limit", "loop", "ended_by_caller", "abandoned", "context_overflow", "errored"];

/** `error` is the server's refusal of these filters, if any. */
export function filters(envs, query, error) {
  // The address can hold filters that the form has no field for, or a repeated one. Those are kept on submit.
  const inForm = new Set(["cursor"]);
  const given = (name) => inForm.add(name) && (query.get(name) ?? "");
  const choose = (name, choices, label = title(name)) => {
    const known = ["", ...choices.map((each) => [each].flat()[0])].includes(given(name));
    return field(label, select(name, [["", "Any"], ...choices, ...(known ? [] : [given(name)])], given(name)));
  };
  const text = (name, more, label = title(name)) => field(label, input(name, { value: given(name), ...more }));
  const share = { type: "number", min: 0, max: 1, step: "any" };
  const tasks = envs.filter(({ name }) => [name, ""].includes(given("env"))).flatMap((env) => Object.keys(env.tasks));

  const main = [
    choose(
      "env",
      envs.map((env) => env.name),
      "Environment",
    ),
    choose("task", [...new Set(tasks)]),
    text("search", { type: "search" }, "Agent or id"),
    text("tag"),
    choose(
      "success",
      [
        ["true", "success"],
        ["false", "failure"],
      ],
      "Result",
    ),
    field("Order", select("sort", [["", SORTS[0]], ...SORTS.slice(1)], given("sort"))),
  ];
  const more = [
    choose("split", SPLITS),
    field("Seed", integer("seed", given("seed"), 0, { required: false })),
    choose("ending", ENDINGS),
    text("min_score", share, "Score from"),
    text("max_score", share, "Score to"),
    text("tool"),
    text("error"),
    text("cause"),
    text("after", { placeholder: "12h or 2026-03-01" }),
    text("before", { placeholder: "30d" }),
  ];
  const seen = new Set();
  const rest = [...query].filter(
    ([name]) => (name !== "cursor" && seen.has(name)) || !inForm.has(name) || !seen.add(name),
  );
  const isRefused = ({ control }) => Boolean(error && control.value);
  const apply = (_, values) => go("history", new URLSearchParams([...values, ...rest]));
  const element = form(
    "stack",
    apply,
    h(".fields", main),
    h("details", { open: more.some(isRefused) }, h("summary", "More filters"), h(".fields", more)),
    h(".row", submit("Filter"), chips(query)),
  );
  // A task belongs to one environment, so it is cleared when the environment changes.
  element.elements.env.addEventListener("change", () => {
    element.elements.task.value = "";
  });
  return element;
}

function chips(query) {
  const pairs = [...query].filter(([name, value]) => name !== "cursor" && value);
  const chip = (pair) => {
    const label = `${words(pair[0])}: ${pair[1]}`;
    const href = to("history", new URLSearchParams(pairs.filter((each) => each !== pair)));
    return h("a.badge.tag", { href, "aria-label": `Remove the filter ${label}` }, `${label} ×`);
  };
  return pairs.map(chip);
}
