// Shows judges' ratings of prose. They appear beside the grade, and are not part of it.

import { to } from "../lib/address.js";
import { number, score, title } from "../lib/format.js";
import { card, link, table } from "./layout.js";

const CRITERIA = ["tone", "relevance", "honesty"];
const rubric = ["Rubric", (each) => each.rubric, "minor"];
const ratings = (field) => CRITERIA.map((name) => [title(name), (each) => score(each[field]?.[name]), "figure"]);

/** One episode's verdicts. */
export function verdicts(all = []) {
  const reasonColumn = ["Reason", ({ error, reason }) => [error, reason].filter(Boolean).join(" "), "text"];
  const columns = [["Judge", (each) => each.judge], rubric, ...ratings("ratings"), reasonColumn];
  return all.length > 0 && card("Verdicts on the prose", table("Verdicts", columns, all));
}

/** An evaluation's mean ratings, with a row for each judge and rubric. */
export function judgings(evaluation, all) {
  const counted = (name) => [title(name), ({ counts }) => number(counts[name]), "figure minor"];
  const columns = [
    ["Judge", ({ judge, setup }) => link(judge, to("history", { evaluation, judge: setup }))],
    rubric,
    ["Status", (each) => each.status, "minor"],
    ...ratings("means"),
    ...["rated", "unreadable", "errored", "skipped"].map(counted),
  ];
  return all.length > 0 && card("Mean verdicts on the prose", table("Mean verdicts", columns, all));
}
