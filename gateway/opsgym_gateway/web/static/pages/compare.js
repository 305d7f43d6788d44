// Compares two evaluations on their shared scenarios.

import { addressOf } from "../components/causes.js";
import { difference } from "../components/charts.js";
import { field, form, select, submit } from "../components/controls.js";
import { badge, card, data, heading, link, muted, shortTable, stats, table } from "../components/layout.js";
import { empty, errorNotice } from "../components/page-states.js";
import { agentOf, envsOf } from "../components/progress.js";
import { go, to } from "../lib/address.js";
import * as api from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, number, range, score, short, signed, title, words } from "../lib/format.js";
import { setupLine } from "../lib/setups.js";

const CAUSES_SHOWN = 6;
const VERDICTS = { a_better: "A is better", b_better: "B is better", no_clear_difference: "No clear difference" };

export default async function compare({ query }) {
  const [a, b] = [query.get("a"), query.get("b")];
  const compared = a && b && api.get("v1/compare", { a, b });
  const refused = (error) => errorNotice(error, "Choose another pair.");
  const [{ items }, result] = await Promise.all([
    api.get("v1/evaluations", { limit: 50 }),
    compared
      ? compared.then(comparison, refused)
      : empty("Choose two evaluations of the same tasks and seeds.", ["Run another", to("watch")]),
  ]);
  const nameOf = (each) => [agentOf(each), envsOf(each), short(each.id), setupLine(each, items)];
  const named = items.map((each) => [each.id, nameOf(each).filter(Boolean).join(" · ")]);
  const side = (name, chosen) => {
    const older = chosen && !items.some(({ id }) => id === chosen) ? [[chosen, chosen]] : [];
    return field(name.toUpperCase(), select(name, [["", "Choose"], ...older, ...named], chosen, { required: true }));
  };
  return [
    heading("Compare", "Paired on the scenarios that both have started, with 95% intervals."),
    card(
      null,
      form("inline", (sides) => go("compare", sides), side("a", a), side("b", b), submit("Compare")),
    ),
    result,
  ];
}

function comparison({ a, b, overall, tasks, causes, flips, flipped, setup }) {
  const who = ({ agent, evaluation, unpaired, ungraded, status }) => [
    link(agent, to(`evaluations/${evaluation}`)),
    status !== "completed" && `, ${status}`,
    unpaired > 0 && `, ${number(unpaired)} unpaired`,
    ungraded > 0 && `, ${count(ungraded, "trial")} with no grade, counted as 0`,
  ];
  const verdict = ({ verdict }) => badge(VERDICTS[verdict], verdict === "no_clear_difference" ? "plain" : "live");
  const byTask = [
    ["Task", ([name]) => words(name)],
    ["A", ([, each]) => score(each.mean_a), "figure minor"],
    ["B", ([, each]) => score(each.mean_b), "figure minor"],
    ["B minus A", ([, each]) => difference(each.difference, each.interval)],
    ["Verdict", ([, each]) => verdict(each), "minor"],
    ["Ahead, A : B", ([, each]) => `${each.a_ahead} : ${each.b_ahead}`, "figure minor"],
  ];
  const episode = (side) => (flip) => {
    const [mean, href] = [score(flip[`score_${side}`]), to(`episodes/${flip[`episode_${side}`]}`)];
    if ({ a, b }[side].trials <= overall.scenarios) return link(mean, href);
    return [`mean ${mean}`, h("small", link(flip.solved_by === side ? "one success" : "one failure", href))];
  };
  const byScenario = [
    ["Scenario", ({ env, task, seed }) => [words(task), h("small", `${env}, seed ${seed}`)]],
    ["Solved by", ({ solved_by }) => (solved_by === "a" ? `A, ${a.agent}` : `B, ${b.agent}`), "minor"],
    ["A", episode("a"), "figure"],
    ["B", episode("b"), "figure"],
    [
      "Episodes",
      (flip) => link("Side by side", to("side-by-side", { a: flip.episode_a, b: flip.episode_b })),
      "figure",
    ],
  ];
  const lost = (cause) =>
    cause && [
      link(score(cause.lost), addressOf(cause.example, cause)),
      h("small.minor", count(cause.episodes, "episode")),
    ];
  const example = (cause) => {
    const isOfB = !cause.a || cause.b?.lost > cause.a.lost;
    const pair = isOfB ? { a_in: a.evaluation, b: cause.b.example } : { a: cause.a.example, b_in: b.evaluation };
    return [
      h("small.clamped", `Example from ${isOfB ? "B" : "A"}: `, cause.message),
      h("small", link("This example, side by side", to("side-by-side", pair))),
    ];
  };
  const byCause = [
    ["Cause", (each) => [h("strong", title(each.code)), example(each)]],
    ["A lost", (each) => lost(each.a), "figure"],
    ["B lost", (each) => lost(each.b), "figure"],
    ["B minus A", ({ change }) => signed(change), "figure minor"],
  ];
  const value = (side) => (each) =>
    each.withheld ? muted("not shown") : each[side] === null ? muted("not set") : data(each[side]);
  const bySetting = [
    ["Setting", ({ name }) => words(name)],
    ["A", value("a"), "name half"],
    ["B", value("b"), "name half"],
  ];
  return [
    stats(
      ["A", score(overall.mean_a), who(a)],
      ["B", score(overall.mean_b), who(b)],
      ["B minus A", signed(overall.difference), range(overall.interval, signed)],
      ["Verdict", VERDICTS[overall.verdict], `on ${count(overall.scenarios, "scenario")}`],
    ),
    overall.verdict === "no_clear_difference" && overall.a_ahead !== overall.b_ahead && whyUnclear(overall),
    card("What differed", setup.length ? table("Settings that differ", bySetting, setup) : muted("No setting.")),
    causes.length > 0 &&
      card(
        "By cause",
        shortTable("Lost score by cause", byCause, causes, CAUSES_SHOWN),
        muted("Causes share an episode's lost score, so a share may fall just because another has grown."),
        a.ungraded + b.ungraded > 0 &&
          muted(`Trials with no grade cost A ${score(a.lost_ungraded)} more, and B ${score(b.lost_ungraded)}.`),
      ),
    card("By task", table("Differences by task", byTask, Object.entries(tasks))),
    card(
      `${count(flips, "scenario")} flipped`,
      flips ? table("Flipped scenarios", byScenario, flipped) : muted("No scenario was solved by only one side."),
      flips > flipped.length && muted(`These are the ${number(flipped.length)} with the widest gaps.`),
    ),
  ];
}

function whyUnclear({ a_ahead, b_ahead, scenarios }) {
  return h(
    "p.notice",
    `A is ahead in ${number(a_ahead)} of ${count(scenarios, "scenario")}, and B in ${number(b_ahead)}. `,
    "The interval for the difference still includes 0. Evaluate more scenarios to narrow it.",
  );
}
