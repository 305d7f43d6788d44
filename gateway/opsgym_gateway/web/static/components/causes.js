// Why score was lost: in an evaluation, in an episode, and at a step.

import { to } from "../lib/address.js";
import * as api from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { count, number, percent, score, short, sum, title, words } from "../lib/format.js";
import { meter } from "./charts.js";
import { card, fold, link, muted, shortTable, table } from "./layout.js";
import { errorNotice, loading } from "./page-states.js";
import { searchableFold } from "./search.js";

const CAUSES_SHOWN = 6;
const EPISODES_SHOWN = 5;
const OWN_CAUSES_SHOWN = 3;

const byLoss = (causes = []) => causes.toSorted((one, other) => other.lost - one.lost);
const totalLost = (causes) => sum(causes.map((each) => each.lost));

/** An episode can have the same cause several times. */
export const costliest = ({ grade }, code) => byLoss(grade.causes).find((each) => each.code === code);

/** Opens an episode where the cause happened. A cause with no step opens at the end. */
export const addressOf = (id, cause) =>
  to(`episodes/${id}`, cause && { step: cause.step ?? "last", cause: cause.code });

const stepLink = (id, cause) => link(cause.step === null ? "the end" : `step ${cause.step}`, addressOf(id, cause));

/** An evaluation's causes, costliest first. Each opens on its episodes. */
export function ranking(evaluation, { causes, episodes }) {
  const lost = totalLost(causes);
  const manyEnvs = new Set(causes.map((each) => each.env)).size > 1;
  const entry = (cause) => {
    const summary = [
      h(
        "span.what",
        h("strong", title(cause.code), manyEnvs && muted(` in ${cause.env}`)),
        h("small", cause.episodes > 1 && "Example: ", cause.message),
      ),
      meter(cause.lost / lost, "bad"),
      h(
        "span.loss.figure",
        h("strong", `${score(cause.lost)} lost`),
        h("small", `${percent(cause.lost / lost)} of the loss, in ${cause.episodes} of ${count(episodes, "episode")}`),
      ),
    ];
    return h(
      "li",
      fold(`cause.${cause.env}.${cause.code}`, summary, () => episodesWith(evaluation, cause)),
    );
  };
  const list = (these) => h("ol.causes", these.map(entry));
  const rest = causes.slice(CAUSES_SHOWN);
  return card(
    "Why score was lost",
    muted(`The mean score is ${score(lost)} short of 1. Open a cause to see where it happened.`),
    list(causes.slice(0, CAUSES_SHOWN)),
    rest.length > 0 && fold("causes.rest", count(rest.length, "smaller cause"), () => list(rest)),
  );
}

function episodesWith(evaluation, { env, code, episodes }) {
  const filters = { evaluation, env, cause: code, sort: "worst" };
  const where = (each) => {
    const cause = costliest(each, code);
    return cause ? stepLink(each.id, cause) : link("the start", addressOf(each.id));
  };
  const lostIn = ({ grade }) =>
    grade.causes?.length ? totalLost(grade.causes.filter((each) => each.code === code)) : 1 - grade.score;
  const columns = [
    ["Open at", where, "whole"],
    [
      "What happened",
      (each) => [
        costliest(each, code)?.message,
        h("small", `${words(each.task)}, seed ${each.seed}, scored ${score(each.grade.score)}`),
      ],
    ],
    ["Total lost to this cause", (each) => score(lostIn(each)), "figure minor"],
  ];
  const node = h(".stack.tight", loading());
  api.get("v1/episodes", { ...filters, limit: EPISODES_SHOWN }).then(
    ({ items }) =>
      fill(
        node,
        table(`Episodes with the cause ${code} in ${env}`, columns, items),
        h(
          "p",
          link(`List ${episodes > 1 ? `all ${count(episodes, "episode")}` : "it"} in History`, to("history", filters)),
        ),
      ),
    (error) => fill(node, errorNotice(error)),
  );
  return node;
}

/** One episode's causes, costliest first. One that happened several times has a single row, with its total. */
export function causesOf({ id, grade }) {
  const all = byLoss(grade.causes);
  const totals = [...Map.groupBy(all, (each) => each.code).values()].map((same) => ({
    ...same[0],
    lost: totalLost(same),
    times: same.length,
  }));
  const what = ({ code, message, times }) => [
    h("strong", title(code)),
    h("small", times > 1 && `${number(times)} times. The costliest: `, message),
  ];
  const columns = [
    ["Cause", what],
    ["At", (cause) => stepLink(id, cause), "figure"],
    ["Lost", ({ lost }) => score(lost), "figure"],
  ];
  const listed = () => table(`Each loss in episode ${short(id)}`, columns, all);
  return [
    shortTable(`Causes of the lost score in episode ${short(id)}`, columns, byLoss(totals), OWN_CAUSES_SHOWN),
    totals.length < all.length && fold(`losses.${id}`, `Each of the ${number(all.length)} losses`, listed),
  ];
}

/** The causes that a step's card shows. The last step also has those that have no step. */
export function causesAt({ grade, steps }, step) {
  return byLoss(grade?.causes).filter((each) => (each.step ?? steps.length) === step);
}

/** A step's causes, those with the `sought` code first. A last step can have dozens, so the rest are folded. */
export function causeNotices(causes, key, sought) {
  const notice = ({ code, step, message, lost }) => {
    const name = `${title(code)}${step === null ? ", by the end" : ""}: ${score(lost)} lost. `;
    return h("p.notice.bad.cause", { class: code === sought && "sought" }, h("strong", name), message);
  };
  const ordered = causes.toSorted((one, other) => (other.code === sought) - (one.code === sought));
  const rest = ordered.slice(OWN_CAUSES_SHOWN);
  return [
    ordered.slice(0, OWN_CAUSES_SHOWN).map(notice),
    rest.length > 0 && searchableFold(key, count(rest.length, "more cause"), rest, () => rest.map(notice)),
  ];
}
