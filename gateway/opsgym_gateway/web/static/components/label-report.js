// The scores of one label column of a dataset, with its confusions.

import { to } from "../lib/address.js";
import { h } from "../lib/dom.js";
import { number, percent, range, score } from "../lib/format.js";
import { meter } from "./charts.js";
import { card, fold, link, muted, shortTable, table } from "./layout.js";

const CONFUSIONS_SHOWN = 8;

export function labelReport([column, scores]) {
  const { accuracy, interval, macro_f1, majority, majority_accuracy, unanswered, classes, confusions } = scores;
  const figure = (name, value, note) => h("span", `${name} `, h("strong", value), note && ` (${note})`);
  const byPair = [
    ["Label", ({ label }) => label, "name"],
    ["Answer", ({ answer }) => answer ?? muted("no valid answer"), "name"],
    [h("span.unseen", "Share"), ({ episodes }) => meter(episodes / confusions[0].episodes, "bad"), "minor wide"],
    ["Episodes", ({ episodes }) => number(episodes), "figure"],
    ["Example", ({ example }) => link("Open", to(`episodes/${example}`, { step: "last" })), "figure"],
  ];
  const byLabel = [
    ["Label", ([label]) => label, "name"],
    ["Episodes", ([, each]) => number(each.episodes), "figure"],
    ["Precision", ([, each]) => percent(each.precision), "figure"],
    ["Recall", ([, each]) => percent(each.recall), "figure"],
    ["F1", ([, each]) => score(each.f1), "figure minor"],
  ];
  return card(
    `Confusions in ${column}`,
    h(
      ".about",
      figure("Accuracy", percent(accuracy), range(interval, percent)),
      figure("Macro F1", score(macro_f1)),
      figure("Majority floor", percent(majority_accuracy), `always ${majority}`),
      unanswered > 0 && figure("No valid answer", number(unanswered)),
    ),
    confusions.length
      ? shortTable(`Confusions in ${column}`, byPair, confusions, CONFUSIONS_SHOWN)
      : muted("Every answer was right."),
    fold(`labels.${column}`, "Precision and recall of each label", () =>
      table(`Labels of ${column}`, byLabel, Object.entries(classes)),
    ),
  );
}
