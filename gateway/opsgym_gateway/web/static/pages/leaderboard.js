// Evaluated agents, ranked on the scenarios that they share.

import { to } from "../lib/address.js";
import * as api from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, number, percent, short, sum, words } from "../lib/format.js";
import { estimate } from "../parts/charts.js";
import { SPLITS } from "../parts/controls.js";
import { badge, card, data, fold, heading, link, table, tabs } from "../parts/layout.js";
import { sections } from "../parts/progress.js";
import { empty } from "../parts/states.js";

export default async function leaderboard({ query }) {
  const { items, rules } = await api.get("v1/leaderboard", query);
  const split = query.get("split") || "test";
  const splits = SPLITS.map((each) => [each, to("leaderboard", { ...Object.fromEntries(query), split: each })]);
  return [
    heading("Leaderboard", "Only evaluations count. Agents are ranked on the scenarios that all of them have played."),
    h(".heading", sections("Leaderboard"), tabs("Split", split, ...splits)),
    items.map((each) => board(each, rules[each.rules])),
    !items.length && empty(`No agent has been evaluated on the ${split} split.`, ["Run an evaluation", to("watch")]),
  ];
}

function board({ env, rules, split, tasks, entrants }, meaning) {
  const who = ({ agent, setup, note, clearly_behind, errored, evaluations }) => [
    h(
      ".row",
      link(agent, to("history", { env, rules, split, agent, setup })),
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
    ["Score", (each) => estimate(each.mean_score, each.score_interval)],
    ["Success", (each) => estimate(each.success_rate, each.success_interval, { format: percent }), "minor"],
    ["Played", (each) => number(each.scenarios), "figure minor"],
  ];
  const shared = `${count(sum(Object.values(tasks)), "shared scenario")} in ${Object.keys(tasks).map(words).join(", ")}`;
  return card(
    env,
    Object.keys(tasks).length > 0 && h("p.muted", shared),
    table(`Leaderboard of ${env} under rules ${rules}`, columns, entrants),
    fold(rules, `Rules ${rules}`, () => data(meaning)),
  );
}
