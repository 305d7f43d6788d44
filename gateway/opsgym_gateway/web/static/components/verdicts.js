// Shows judges' ratings of prose. They appear beside the grade, and are not part of it.

import { to } from "../lib/address.js";
import { h } from "../lib/dom.js";
import { number, score, title } from "../lib/format.js";
import { card, link, table } from "./layout.js";

const CRITERIA = ["tone", "relevance", "honesty"];

/** One episode's verdicts. */
export function verdicts(all = []) {
  const verdict = ({ judge, rubric, ratings, reason, error }) =>
    h(
      "article.stack.tight.verdict",
      h(
        ".about",
        h("strong", judge),
        h("span", `rubric ${rubric}`),
        ratings && CRITERIA.map((name) => h("span", `${title(name)} `, h("strong", score(ratings[name])))),
      ),
      error && h("p.notice.bad.text", error),
      reason && h("p.text.letter", reason),
    );
  return all.length > 0 && card("Verdicts on the prose", all.map(verdict));
}

/** An evaluation's mean ratings, with a row for each judge and rubric. */
export function judgings(evaluation, all) {
  const counted = (name) => [title(name), ({ counts }) => number(counts[name]), "figure minor"];
  const columns = [
    ["Judge", ({ judge, setup }) => link(judge, to("history", { evaluation, judge: setup }))],
    ["Rubric", (each) => each.rubric, "minor"],
    ["Status", (each) => each.status, "minor"],
    ...CRITERIA.map((name) => [title(name), ({ means }) => score(means?.[name]), "figure"]),
    ...["rated", "unreadable", "errored", "skipped"].map(counted),
  ];
  return all.length > 0 && card("Mean verdicts on the prose", table("Mean verdicts", columns, all));
}
