// An evaluation's scores. Each figure links to the episodes behind it.

import { to } from "../lib/address.js";
import { h } from "../lib/dom.js";
import { cost, count, number, percent, range, score, sum, tokens, words } from "../lib/format.js";
import { ranking } from "./causes.js";
import { bars, estimate, histogram, terms } from "./charts.js";
import { labelReport } from "./label-report.js";
import { card, link, stats, table } from "./layout.js";
import { judgings } from "./verdicts.js";

/** `spread` is the aggregates by score. */
export function report({ id, plan, summary, spent, trials }, spread) {
  const { overall } = summary;
  const episodes = (filters) => to("history", { evaluation: id, ...filters });
  const scored = (part) => summary.tasks[part.name];
  const columns = [
    ["Task", ({ name, env, task }) => link(words(name), episodes({ env, task }))],
    ["Score", (part) => estimate(scored(part).mean_score, scored(part).score_interval)],
    [
      "Success",
      (part) => estimate(scored(part).success_rate, scored(part).success_interval, { format: percent }),
      "minor",
    ],
    ["Episodes", (part) => number(scored(part).episodes), "figure minor"],
    ["Steps", (part) => number(scored(part).mean_steps), "figure minor"],
    ["Cost", (part) => cost(scored(part).usage.cost), "figure minor"],
  ];
  const endings = Object.entries(overall.endings).map(([ending, many]) => [ending, many, episodes({ ending })]);
  const repeated = trials > 1 && overall.pass_all[trials] !== undefined;
  const prices = overall.usage.cost_source && `prices: ${overall.usage.cost_source}`;
  const latency = overall.latency !== null && `${number(overall.latency)} s a request`;
  const used = tokens(overall.usage);
  // `spent` also counts unfinished episodes, so it can exceed the usage of those that have ended.
  const inFlight =
    spent.tokens === overall.usage.prompt_tokens + overall.usage.completion_tokens ? "" : " in ended episodes";
  return [
    stats(
      ["Mean score", score(overall.mean_score), range(overall.score_interval)],
      [
        "With errors as 0",
        overall.errored > 0 && score(overall.score_floor),
        link(count(overall.errored, "errored trial"), episodes({ ending: "errored" })),
      ],
      ["Success", percent(overall.success_rate), range(overall.success_interval, percent)],
      [
        `pass^${trials}`,
        repeated && percent(overall.pass_all[trials]),
        `pass@${trials} ${percent(overall.pass_any[trials])}`,
      ],
      ["Mean steps", number(overall.mean_steps), count(overall.invalid_steps, "invalid step")],
      ["Tokens", spent.tokens && number(spent.tokens), used && `${used}${inFlight}`],
      ["Cost", cost(spent.cost), [prices, latency].filter(Boolean).join(", ")],
    ),
    Object.entries(summary.labels).map(labelReport),
    overall.causes.length > 0 && ranking(id, overall),
    card("Scores by task, with 95% intervals", table("Scores by task", columns, plan.filter(scored))),
    judgings(id, summary.judgings),
    h(
      ".columns",
      card("Spread of scores", histogram(bins(spread, episodes))),
      card("Endings", bars(endings)),
      Object.keys(overall.breakdown).length > 0 && card("Terms of the grade", terms(overall.breakdown)),
    ),
  ];
}

function bins(spread, episodes) {
  return Array.from({ length: 11 }, (_, tenth) => {
    const low = tenth / 10;
    const groups = spread.filter(({ group }) => group.score === low);
    // Scores have six digits, so this is the highest one below the next tenth.
    const high = Math.min(1, low + 0.099999).toFixed(6);
    return {
      label: tenth % 10 ? `.${tenth}` : String(low),
      about: tenth < 10 ? `scored from ${low} to under ${(tenth + 1) / 10}` : "scored 1",
      count: sum(groups.map(({ scores }) => scores.episodes)),
      href: episodes({ min_score: low, max_score: high }),
    };
  });
}
