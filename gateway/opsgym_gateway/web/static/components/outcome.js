// Shows an episode's result, grade and origin.

import { to } from "../lib/address.js";
import { h } from "../lib/dom.js";
import { agent, asText, score, short, words } from "../lib/format.js";
import { causesOf } from "./causes.js";
import { terms } from "./charts.js";
import { badge, fold, link, muted, table, tags } from "./layout.js";

const TERMS_SHOWN = 8;

export function resultBadge({ grade, ending }) {
  if (!grade) return badge("live", "live");
  if (ending === "errored") return badge("errored", "warn");
  return grade.success ? badge("success", "good") : badge("failure", "bad");
}

export function gradeOf(record) {
  const { grade, ending, error } = record;
  return h(
    ".stack.grade",
    h(".row", h("strong.large", score(grade.score)), resultBadge(record), muted(`Ending: ${words(ending)}`)),
    error && h("p.notice.bad.text", error),
    grade.causes?.length > 0 && causesOf(record),
    record.dataset_row ? labelsOf(record) : termsOf(grade),
  );
}

function termsOf({ breakdown }) {
  const isLong = Object.keys(breakdown).length > TERMS_SHOWN;
  return isLong ? fold("terms", "Terms of the grade", () => terms(breakdown)) : terms(breakdown);
}

/** A dataset's row with its true labels, which the agent never saw. */
function labelsOf({ dataset_row, state }) {
  const answer = ([column, label]) => {
    const given = new Map(Object.entries(state?.answers ?? {})).get(column);
    return h("b", { class: given === label ? "good" : "bad" }, given ?? "no valid answer");
  };
  const columns = [
    ["Column", ([column]) => column],
    ["Label", ([, label]) => label],
    ["Answer", answer],
  ];
  return table("Labels and answers", columns, Object.entries(dataset_row.labels));
}

/** A trial is only ever resumed. An errored one leaves its evaluation when it is resumed, and then looks like a fork. */
function parentLink({ evaluation, ending, parent, parent_step }) {
  const how = evaluation ? "resumed" : ending === "errored" ? "continued" : "forked";
  return link(`${how} at step ${parent_step}`, to(`episodes/${parent}`, { step: parent_step }));
}

/** The episode's agent, scenario, evaluation, parent and tags. */
export function origin(record) {
  const { task, split, seed, evaluation, parent, options, player } = record;
  // A dataset's other options are all of its labels and its policy.
  const chosen = task === "dataset" ? { dataset: options.dataset } : options;
  return [
    h("strong", agent(record.agent)),
    h("span", seed === null ? split : `${split} seed ${seed}`),
    Object.entries(chosen).map(([name, value]) => value !== false && h("span", `${words(name)}: ${asText(value)}`)),
    player && h("span", `play-only key ${player}`),
    evaluation && link(`evaluation ${short(evaluation)}`, to(`evaluations/${evaluation}`)),
    parent && parentLink(record),
    tags(record.tags),
  ];
}
