// The form that starts an evaluation on some tasks or on a dataset, under Watch in the menu.

import { field, form, input, integer, SPLITS, select, submit, unfoldAround } from "../components/controls.js";
import { fold, heading, link } from "../components/layout.js";
import { exclusive } from "../components/page-states.js";
import { go, to } from "../lib/address.js";
import * as api from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { count, title, words } from "../lib/format.js";

const DEFAULT_AGENT = "baseline";

const optional = (text) => (text ? +text : undefined);
const envsIn = (tasks) => new Set(tasks.map((each) => each.split("/")[0]));

export default async function newEvaluation({ query }) {
  const [{ items: envs }, { models }, dataset] = await Promise.all([
    api.get("v1/envs"),
    api.get("v1/server"),
    query.get("dataset") && api.get(`v1/datasets/${encodeURIComponent(query.get("dataset"))}`),
  ]);
  const subject = dataset ? datasetChoice(envs, dataset) : taskChoice(envs);
  const [notice, size, create] = [h(""), h("span.muted", { role: "status" }), api.idempotentPost()];
  const policies = [...new Set(envs.flatMap((env) => [...env.policies, ...(env.dataset_policies ?? [])]))];

  const start = exclusive(notice)(async (values, all) => {
    const request = {
      agent: values.agent,
      split: values.split,
      ...Object.fromEntries(
        ["episodes", "trials", "seed", "token_cap", "cost_cap"].map((n) => [n, optional(values[n])]),
      ),
      system_prompt: values.system_prompt || undefined,
      sampling: { temperature: optional(values.temperature) },
      tags: values.tag ? [values.tag] : [],
      ...subject.request(all),
    };
    const { id } = await create("v1/evaluations", request).catch((error) => {
      for (const each of element.elements) if (each.name && error.message.includes(each.name)) unfoldAround(each);
      throw error;
    });
    go(`evaluations/${id}`);
  });

  const group = (label, names) =>
    names.length > 0 &&
    h(
      "optgroup",
      { label },
      names.map((name) => h("option", { value: name, selected: name === DEFAULT_AGENT }, name)),
    );
  const agents = h("select", { name: "agent" }, group("Models", models), group("Built in", policies));
  const element = form(
    "stack",
    start,
    h(
      "fieldset.card",
      h("legend", "Agent"),
      h(
        ".fields",
        field("Agent", agents, !models.length && "To add a model, set OPSGYM_MODELS on the server."),
        subject.episodes,
        field("Trials", integer("trials", 1, 1), "Repeats of each scenario."),
        field("Split", select("split", dataset ? Object.keys(dataset.splits) : SPLITS, "test")),
      ),
      fold("more", "Seed, tag, prompt and caps", extras),
    ),
    subject.node,
    notice,
    h(".row", submit("Run and watch"), size),
  );

  /** Counts the episodes, and offers only the policies that can play them all. */
  function update() {
    const values = new FormData(element);
    fill(size, `${count(subject.scenarios(values) * values.get("trials"), "episode")} in all`);
    for (const option of agents.options) {
      option.hidden = !models.includes(option.value) && !subject.offers(option.value, values);
      option.disabled = option.hidden;
      if (option.selected && option.hidden) agents.value = DEFAULT_AGENT;
    }
  }
  element.addEventListener("input", update);
  update();
  return [
    heading(
      "Watch",
      `Run an agent on ${dataset ? "your dataset" : "some tasks"}, see its steps arrive, and get its scores.`,
    ),
    element,
  ];
}

function taskChoice(envs) {
  const ticked = (values) => envs.filter((env) => envsIn(values.getAll("task")).has(env.name));
  const lists = envs.map((env) => taskList(env, env === envs[0]));
  return {
    node: h("fieldset.card", h("legend", "Tasks"), h(".tiles", lists)),
    episodes: field("Episodes", integer("episodes", 20, 1), "Scenarios for each task."),
    scenarios: (values) => values.getAll("task").length * values.get("episodes"),
    offers: (policy, values) => ticked(values).every((env) => env.policies.includes(policy)),
    request(values) {
      if (!values.has("task")) throw new api.Problem({ status: 422, detail: "Tick at least one task." });
      return { env: ticked(values).map((env) => env.name), tasks: values.getAll("task") };
    },
  };
}

function datasetChoice(envs, { name, version, splits, labels }) {
  const able = envs.filter((env) => env.dataset_policies);
  const dataset = `${name}@${version}`;
  const rows = (values) => +values.get("episodes") || Math.max(1, splits[values.get("split")] - values.get("seed"));
  const about = h(
    "p",
    link(name, to("dataset", { name: dataset })),
    `, to be labelled with ${Object.keys(labels).join(", ")}.`,
  );
  const players = select(
    "env",
    able.map((env) => env.name),
  );
  return {
    node: h(
      "fieldset.card",
      h("legend", "Dataset"),
      about,
      h("", { hidden: able.length < 2 }, field("Environment", players)),
    ),
    episodes: field("Rows", integer("episodes", null, 1, { required: false }), "A random sample. All, if empty."),
    scenarios: rows,
    offers: (policy) => able[players.selectedIndex].dataset_policies.includes(policy),
    request: (values) => ({ env: players.value, dataset, episodes: rows(values) }),
  };
}

function extras() {
  return [
    h(
      ".fields",
      field("First seed", integer("seed", 0, 0)),
      field("Tag", input("tag", { maxlength: 200 })),
      field("Temperature", input("temperature", { type: "number", min: 0, step: "any" })),
      field("Token cap", integer("token_cap", null, 1, { required: false })),
      field("Cost cap", input("cost_cap", { type: "number", min: 0, step: "any" })),
    ),
    field("System prompt", h("textarea", { name: "system_prompt", rows: 2 }), "It goes before the rules."),
  ];
}

function taskList(env, ticksFirst) {
  const names = Object.keys(env.tasks);
  const update = () => {
    all.checked = boxes.every((box) => box.checked);
    all.indeterminate = !all.checked && boxes.some((box) => box.checked);
  };
  const checkAll = () => {
    for (const box of boxes) box.checked = all.checked;
  };
  const boxes = names.map((name, index) =>
    input("task", { type: "checkbox", value: `${env.name}/${name}`, checked: ticksFirst && !index, oninput: update }),
  );
  const all = input(null, { type: "checkbox", oninput: checkAll });
  update();
  return h(
    ".checklist",
    { role: "group", "aria-label": env.name },
    h("label", all, h("strong", title(env.name))),
    names.map((name, index) => h("label", boxes[index], words(name))),
  );
}
