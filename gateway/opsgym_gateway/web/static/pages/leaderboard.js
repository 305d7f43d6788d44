// Evaluated agents, ranked on fixed scenarios.

import { estimate } from "../components/charts.js";
import { field, form, integer, SPLITS, select, submit } from "../components/controls.js";
import { badge, card, data, fold, heading, link, table, tabs } from "../components/layout.js";
import { empty } from "../components/page-states.js";
import { sections } from "../components/progress.js";
import { go, to } from "../lib/address.js";
import * as api from "../lib/api.js";
import { h } from "../lib/dom.js";
import { number, percent, short, sum, words } from "../lib/format.js";

export default async function leaderboard({ query }) {
  const [{ items, rules }, envs] = await Promise.all([api.get("v1/leaderboard", query), api.get("v1/envs")]);
  const split = query.get("split") || "test";
  const asked = Object.fromEntries(query);
  const splits = SPLITS.map((each) => [each, to("leaderboard", { ...asked, split: each })]);
  return [
    heading(
      "Leaderboard",
      "Only evaluations count. An agent is ranked once it has finished all of a board's scenarios.",
    ),
    h(".heading", sections("Leaderboard"), tabs("Split", split, ...splits)),
    card(null, boardForm(envs.items, asked)),
    items.map((each) => board(each, rules[each.rules], asked)),
    !items.length && empty(`No agent has been evaluated on the ${split} split.`, ["Run an evaluation", to("watch")]),
  ];
}

function boardForm(envs, asked) {
  const tasks = envs.filter(({ name }) => !asked.env || name === asked.env).flatMap((env) => Object.keys(env.tasks));
  const choice = (name, label, names) => field(label, select(name, [["", "All"], ...new Set(names)], asked[name]));
  const element = form(
    "inline",
    (values) => go("leaderboard", { ...asked, ...values }),
    choice(
      "env",
      "Environment",
      envs.map((env) => env.name),
    ),
    choice("task", "Task", tasks),
    field("Seeds", integer("episodes", asked.episodes ?? "", 1, { required: false })),
    submit("Rank"),
  );
  // A task belongs to one environment, so it is cleared when that changes.
  element.elements.env.addEventListener("change", () => {
    element.elements.task.value = "";
  });
  return element;
}

function board({ env, rules, split, tasks, seed, entrants }, spec, asked) {
  const who = ({ agent, setup, external, note, clearly_behind, errored, evaluations }) => [
    h(
      ".row",
      link(agent, to("history", { env, rules, split, agent, setup })),
      external && badge("external"),
      clearly_behind && badge("clearly behind"),
      errored > 0 && badge(`${number(errored)} errored`, "warn"),
    ),
    note && h("small", note),
    h(
      "small.row",
      evaluations.slice(0, 3).map((id) => link(short(id), to(`evaluations/${id}`))),
    ),
  ];
  const columns = [
    ["#", (each) => number(each.rank), "tick"],
    ["Agent", who],
    [
      "Score",
      (each) => [estimate(each.mean_score, each.score_interval), !each.rank && h("small", "on its own scenarios")],
    ],
    ["Success", (each) => estimate(each.success_rate, each.success_interval, { format: percent }), "minor"],
    ["Finished", (each) => `${number(each.finished)} of ${number(sum(Object.values(tasks)))}`, "figure minor"],
  ];
  const last = seed + Math.max(...Object.values(tasks)) - 1;
  const scenarios = `seeds ${seed} to ${last} of ${Object.keys(tasks).map(words).join(", ")}`;
  const fewer = entrants.filter((each) => !each.rank && each.seeds_finished).map((each) => each.seeds_finished);
  const episodes = Math.min(...fewer);
  return card(
    env,
    h("p.muted", `Ranked on ${scenarios}.`),
    table(`Leaderboard of ${env} under rules ${rules}, on ${scenarios}`, columns, entrants),
    fewer.length > 0 &&
      h("p", link(`Rank on seeds ${seed} to ${seed + episodes - 1}`, to("leaderboard", { ...asked, episodes }))),
    fold(rules, `Rules ${rules}`, () => data(spec)),
  );
}
