// The columns of a table of stored episodes.

import { h } from "../lib/dom.js";
import { agent, number, score, short, signed, time, words } from "../lib/format.js";
import { addressOf, costliest } from "./causes.js";
import { link, tags } from "./layout.js";
import { resultBadge } from "./outcome.js";

/** With the code of a cause, each episode opens where that happened. */
export function episodeColumns(code) {
  const episode = (each) => [
    link(words(each.task), addressOf(each.id, costliest(each, code))),
    h("small", `${each.env}, ${each.split} seed ${each.seed} · ${short(each.id)}`),
  ];
  const player = (each) => [
    h(".row", h("span", agent(each.agent)), tags(each.tags)),
    each.evaluation && h("small.minor", `evaluation ${short(each.evaluation)}`),
  ];
  return [
    ["Episode", episode],
    ["Agent", player],
    ["Score", (each) => h(".row.end", h("strong", score(each.grade.score)), resultBadge(each)), "figure"],
    ["Return", (each) => signed(each.total_reward), "figure minor"],
    ["Steps", (each) => number(each.step_count), "figure minor"],
    ["Ending", (each) => words(each.ending), "whole minor"],
    ["Ended", (each) => time(each.ended_at), "whole minor"],
  ];
}
