// The columns of a table of stored episodes.

import { to } from "../lib/address.js";
import { h } from "../lib/dom.js";
import { agent, number, score, signed, time, words } from "../lib/format.js";
import { link, tags } from "./layout.js";
import { resultBadge } from "./outcome.js";

export const COLUMNS = [
  [
    "Episode",
    (each) => [
      link(words(each.task), to(`episodes/${each.id}`)),
      h("small", `${each.env}, ${each.split} seed ${each.seed}`),
    ],
  ],
  ["Agent", (each) => h(".row", h("span", agent(each.agent)), tags(each.tags))],
  ["Score", (each) => h(".row.end", h("strong", score(each.grade.score)), resultBadge(each)), "figure"],
  ["Return", (each) => signed(each.total_reward), "figure minor"],
  ["Steps", (each) => number(each.step_count), "figure minor"],
  ["Ending", (each) => words(each.ending), "whole minor"],
  ["Ended", (each) => time(each.ended_at), "whole minor"],
];
