// The form that starts an evaluation, under Watch in the menu.

import { field, form, input, integer, SPLITS, select, submit } from "../components/controls.js";
import { fold, heading } from "../components/layout.js";
import { exclusive } from "../components/page-states.js";
import { go } from "../lib/address.js";
import * as api from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { count, title, words } from "../lib/format.js";

const DEFAULT_AGENT = "baseline";

const optional = (text) => (text ? +text : undefined);
const envsIn = (tasks) => new Set(tasks.map((each) => each.split("/")[0]));

export default async function newEvaluation() {
  const [{ items: envs }, { models }] = await Promise.all([api.get("v1/envs"), api.get("v1/server")]);
  const [notice, size, create] = [h(""), h("span.muted", { role: "status" }), api.idempotentPost()];
  const policies = [...new Set(envs.flatMap((env) => env.policies))];

  const start = exclusive(notice)(async (values, all) => {
    const tasks = all.getAll("task");
    if (!tasks.length) throw new api.Problem({ status: 422, detail: "Tick at least one task." });
    const { id } = await create("v1/evaluations", {
      env: [...envsIn(tasks)],
      tasks,
      agent: values.agent,
      split: values.split,
      ...Object.fromEntries(
        ["episodes", "trials", "seed", "token_cap", "cost_cap"].map((n) => [n, optional(values[n])]),
      ),
      system_prompt: values.system_prompt || undefined,
      sampling: { temperature: optional(values.temperature) },
      tags: values.tag ? [values.tag] : [],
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
        field("Episodes", integer("episodes", 20, 1), "Scenarios for each task."),
        field("Trials", integer("trials", 1, 1), "Repeats of each scenario."),
        field("Split", select("split", SPLITS, "test")),
      ),
      fold("more", "Seed, tag, prompt and caps", extras),
    ),
    h(
      "fieldset.card",
      h("legend", "Tasks"),
      h(
        ".tiles",
        envs.map((env) => taskList(env, env === envs[0])),
      ),
    ),
    notice,
    h(".row", submit("Run and watch"), size),
  );

  /** Counts the episodes, and offers only the policies that every ticked environment has. */
  function update() {
    const values = new FormData(element);
    const tasks = values.getAll("task");
    fill(size, `${count(tasks.length * values.get("episodes") * values.get("trials"), "episode")} in all`);
    const ticked = envs.filter((env) => envsIn(tasks).has(env.name));
    for (const option of agents.options) {
      option.hidden = !models.includes(option.value) && ticked.some((env) => !env.policies.includes(option.value));
      option.disabled = option.hidden;
      if (option.selected && option.hidden) agents.value = DEFAULT_AGENT;
    }
  }
  element.addEventListener("input", update);
  update();
  return [heading("Watch", "Run an agent on some tasks, see its steps arrive, and get its scores."), element];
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

function taskList(env, checked) {
  const names = Object.keys(env.tasks);
  const update = () => {
    all.checked = boxes.every((box) => box.checked);
    all.indeterminate = !all.checked && boxes.some((box) => box.checked);
  };
  const checkAll = () => {
    for (const box of boxes) box.checked = all.checked;
  };
  const boxes = names.map((name) =>
    input("task", { type: "checkbox", value: `${env.name}/${name}`, checked, oninput: update }),
  );
  const all = input(null, { type: "checkbox", checked, oninput: checkAll });
  return h(
    ".checklist",
    { role: "group", "aria-label": env.name },
    h("label", all, h("strong", title(env.name))),
    names.map((name, index) => h("label", boxes[index], words(name))),
  );
}
