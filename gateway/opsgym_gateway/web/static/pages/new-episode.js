// The form that starts an episode: its environment, task and seed.

import { field, form, input, integer, SPLITS, select, submit, tile } from "../components/controls.js";
import { badge, heading } from "../components/layout.js";
import { errorNotice, exclusive } from "../components/page-states.js";
import { schemaForm } from "../components/schema-form.js";
import { go, replaceAddress, to } from "../lib/address.js";
import * as api from "../lib/api.js";
import { h, redraw } from "../lib/dom.js";
import { count, taskTitle, title } from "../lib/format.js";
import * as live from "../lib/live-episode.js";

export default async function newEpisode({ query, signal }) {
  const { items: envs } = await api.get("v1/envs");
  const [tasks, extras, notice] = [h(".tiles"), h(""), h("")];
  let chosen, options;

  async function pick(env) {
    chosen = env;
    const names = Object.keys(env.tasks);
    const first = names.includes(query.get("task")) ? query.get("task") : names[0];
    const task = ([name, { description, difficulty, max_steps }]) =>
      tile(
        { name: "task", value: name, checked: name === first },
        h("strong", title(name)),
        h("small", description),
        h(".row", badge(difficulty), h("small", `up to ${count(max_steps, "step")}`)),
      );
    redraw(tasks, Object.entries(env.tasks).map(task));
    redraw(extras);
    options = null;
    const { schemas } = await api.environment({ env: env.name });
    if (chosen !== env || signal.aborted) return;
    options = schemaForm(schemas.options, { values: Object.fromEntries(query) });
    redraw(extras, options.node);
  }

  const start = exclusive(notice)(async ({ env, task, seed, split, agent }) => {
    const id = await live.start({ env, task, seed: +seed, split, agent, options: options?.read() ?? {} });
    live.setPlayerName(agent);
    go(`play/${id}`);
  });
  const envTile = (env) => {
    const onchange = () => {
      replaceAddress("play", { env: env.name });
      pick(env).catch((error) => redraw(notice, errorNotice(error)));
    };
    const attributes = { name: "env", value: env.name, checked: env === chosen, onchange };
    return tile(attributes, h("strong", title(env.name)), h("small", env.description));
  };

  await pick(envs.find((env) => env.name === query.get("env")) ?? envs[0]);
  const unfinished = live.bookmarked();
  const back = unfinished && h("a.button", { href: to(`play/${unfinished.id}`) }, `Back to ${taskTitle(unfinished)}`);
  return [
    heading("Play", "Take the agent's place. The rules, rewards and grade are the same as an agent's.", back),
    form(
      "stack",
      start,
      h("fieldset.card", h("legend", "Environment"), h(".tiles", envs.map(envTile))),
      h("fieldset.card", h("legend", "Task"), tasks),
      h(
        "fieldset.card",
        h("legend", "Scenario"),
        h(
          ".fields",
          field("Seed", integer("seed", query.get("seed") ?? 0, 0), "The same seed gives the same scenario."),
          field("Split", select("split", SPLITS, query.get("split"))),
          field(
            "Your name",
            input("agent", { value: live.playerName(), required: true, maxlength: 200 }),
            "For the history.",
          ),
        ),
        extras,
      ),
      notice,
      h("", submit("Start the episode")),
    ),
  ];
}
