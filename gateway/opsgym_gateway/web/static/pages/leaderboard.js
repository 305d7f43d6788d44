// Evaluated agents, ranked on fixed scenarios.

import { estimate } from "../components/charts.js";
import { field, form, integer, SPLITS, select, submit } from "../components/controls.js";
import { costPlot, marker } from "../components/cost-plot.js";
import { badge, card, data, fold, heading, link, muted, table, tabs } from "../components/layout.js";
import { empty, errorNotice } from "../components/page-states.js";
import { sections } from "../components/progress.js";
import { go, to } from "../lib/address.js";
import * as api from "../lib/api.js";
import { h } from "../lib/dom.js";
import { cost, number, percent, short, sum, words } from "../lib/format.js";
import { setupLine } from "../lib/setups.js";

export default async function leaderboard({ query }) {
  const split = query.get("split") || "test";
  const filters = [...query].filter(([name]) => !["split", "seed", "episodes"].includes(name));
  const byTask = new URLSearchParams([...filters, ["split", split], ["by", "agent"], ["by", "task"]]);
  const [{ items, rules }, envs, usage] = await Promise.all([
    api.get("v1/leaderboard", query),
    api.get("v1/envs"),
    // The server refuses this if it has too many groups, and the ranks must stay readable then.
    api.get("v1/aggregates", byTask).catch((error) => ({ items: [], error })),
  ]);
  const asked = Object.fromEntries(query);
  const splits = SPLITS.map((each) => [each, to("leaderboard", { ...asked, split: each })]);
  return [
    heading(
      "Leaderboard",
      "Only evaluations count. An agent is ranked once it has finished all of a board's scenarios.",
    ),
    h(".heading", sections("Leaderboard"), tabs("Split", split, ...splits)),
    card(null, boardForm(envs.items, asked)),
    usage.error && errorNotice(usage.error, "So no cost is shown. Choose an environment or a task."),
    items.map((each) => board(withCosts(each, usage.items), rules[each.rules], asked)),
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

/** Gives each entrant a letter, and its mean cost for an episode of the board's tasks. */
function withCosts(board, groups) {
  const isOnBoard = ({ group }) =>
    group.env === board.env && group.rules === board.rules && Object.hasOwn(board.tasks, group.task);
  const onBoard = groups.filter(isOnBoard);
  function costOf({ agent, setup, external, models }) {
    if (!external && !Object.keys(models).length) return 0; // a built-in policy
    const own = onBoard.filter(({ group }) => group.agent === agent && group.setup === setup && !group.fork);
    if (!own.length || own.some(({ scores }) => scores.usage.cost === null)) return null;
    return sum(own.map(({ scores }) => scores.usage.cost / (scores.episodes || scores.errored))) / own.length;
  }
  const letter = (index) => String.fromCharCode(65 + (index % 26)) + (index < 26 ? "" : Math.floor(index / 26));
  const entrants = board.entrants.map((each, index) => ({ ...each, letter: letter(index), cost: costOf(each) }));
  return { ...board, entrants };
}

function board({ env, rules, split, tasks, seed, entrants }, spec, asked) {
  const who = (entrant) => {
    const { agent, setup, rank, external, note, clearly_behind, errored, evaluations } = entrant;
    return [
      h(
        ".row",
        marker(entrant, { "aria-hidden": "true" }),
        link(agent, to("history", { env, rules, split, agent, setup })),
        external && badge("external"),
        !rank && badge("unranked", "warn"),
        clearly_behind && badge("clearly behind"),
        errored > 0 && badge(`${number(errored)} errored`, "warn"),
      ),
      h("small.name", setupLine(entrant, entrants)),
      note && h("small", note),
      h(
        "small.row",
        evaluations.slice(0, 3).map((id) => link(short(id), to(`evaluations/${id}`))),
      ),
    ];
  };
  const columns = [
    ["#", (each) => number(each.rank), "tick"],
    ["Agent", who],
    [
      "Score",
      (each) => [estimate(each.mean_score, each.score_interval), !each.rank && h("small", "on its own scenarios")],
    ],
    ["Success", (each) => estimate(each.success_rate, each.success_interval, { format: percent }), "minor"],
    ["Cost of an episode", (each) => (each.cost === null ? muted("not known") : cost(each.cost)), "figure minor"],
    ["Finished", (each) => `${number(each.finished)} of ${number(sum(Object.values(tasks)))}`, "figure minor"],
  ];
  const last = seed + Math.max(...Object.values(tasks)) - 1;
  const scenarios = `seeds ${seed} to ${last} of ${Object.keys(tasks).map(words).join(", ")}`;
  const fewer = entrants.filter((each) => !each.rank && each.seeds_finished).map((each) => each.seeds_finished);
  const episodes = Math.min(...fewer);
  return card(
    spec.options.dataset ? `${env}, dataset ${spec.options.dataset}` : env,
    h("p.muted", `Ranked on ${scenarios}.`),
    costPlot(entrants),
    table(`Leaderboard of ${env} under rules ${rules}, on ${scenarios}`, columns, entrants),
    fewer.length > 0 &&
      h("p", link(`Rank on seeds ${seed} to ${seed + episodes - 1}`, to("leaderboard", { ...asked, episodes }))),
    fold(rules, `Rules ${rules}`, () => data(spec)),
  );
}
