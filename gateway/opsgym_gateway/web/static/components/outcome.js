// Shows an episode's result, grade and origin.

import { to } from "../lib/address.js";
import { h } from "../lib/dom.js";
import { agent, score, short, words } from "../lib/format.js";
import { terms } from "./charts.js";
import { badge, link, muted, table, tags } from "./layout.js";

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
    terms(grade.breakdown),
    grade.causes?.length > 0 && causesOf(record),
  );
}

function causesOf({ id, grade }) {
  const columns = [
    ["Cause", ({ message, code }) => [message, h("small", code)]],
    ["Step", ({ step }) => step !== null && link(`step ${step}`, to(`episodes/${id}`, { step })), "figure"],
    ["Lost", ({ lost }) => score(lost), "figure"],
  ];
  return table(`Causes of the lost score in episode ${short(id)}`, columns, grade.causes);
}

/** The episode's agent, scenario, evaluation, parent and tags. */
export function origin(record) {
  const { split, seed, evaluation, parent, parent_step, player } = record;
  // A dataset's other options are its labels and its policy, which are too long for a heading.
  const options = record.task === "dataset" ? { dataset: record.options.dataset } : record.options;
  return [
    h("strong", agent(record.agent)),
    h("span", seed === null ? split : `${split} seed ${seed}`),
    Object.entries(options).map(([name, value]) => value !== false && h("span", `${words(name)}: ${value}`)),
    player && h("span", `play-only key ${player}`),
    evaluation && link(`evaluation ${short(evaluation)}`, to(`evaluations/${evaluation}`)),
    parent && link(`forked at step ${parent_step}`, to(`episodes/${parent}`, { step: parent_step })),
    tags(record.tags),
  ];
}
