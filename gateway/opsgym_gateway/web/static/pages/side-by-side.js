// Shows the steps of two episodes side by side, from where they part.

import { causesAt } from "../components/causes.js";
import { curves } from "../components/charts.js";
import { loadView } from "../components/environment-view.js";
import { card, fold, heading, link } from "../components/layout.js";
import { gradeOf, origin, resultBadge } from "../components/outcome.js";
import { empty } from "../components/page-states.js";
import { stepCard } from "../components/step.js";
import { to } from "../lib/address.js";
import * as api from "../lib/api.js";
import { h } from "../lib/dom.js";
import { agent, count, taskTitle } from "../lib/format.js";
import { settledReturns } from "../lib/record.js";

/** JSON with sorted keys, since two agents may order the keys of the same action differently. */
const canonical = (value) =>
  JSON.stringify(value, (_, each) =>
    each?.constructor === Object ? Object.entries(each).sort(([one], [other]) => (one < other ? -1 : 1)) : each,
  );

/** The episode in which an evaluation played the same scenario as `record`. */
async function counterpart(record, evaluation) {
  if (!record || !evaluation) return null;
  const { env, task, seed } = record;
  const [found] = (await api.get("v1/episodes", { evaluation, env, task, seed, limit: 1 })).items;
  if (!found) throw new api.Problem({ status: 404, detail: "The other evaluation has no episode of this scenario." });
  return api.episode(found.id);
}

export default async function sideBySide({ query }) {
  const both = await Promise.all(["a", "b"].map((side) => query.get(side) && api.episode(query.get(side))));
  for (const [index, side] of ["a_in", "b_in"].entries())
    both[index] ||= await counterpart(both[1 - index], query.get(side));
  if (!both.every(Boolean))
    return [heading("Side by side"), empty("Tick two episodes first.", ["Go to the history", to("history")])];
  for (const { env } of both) await loadView(env);
  const [a, b] = both;
  const differ = (names) => names.some((name) => canonical(a[name]) !== canonical(b[name]));
  const length = Math.max(a.steps.length, b.steps.length);
  const rows = Array.from({ length }, (_, index) => both.map(({ steps }) => steps[index]));
  const firstDifference = rows.findIndex(([left, right]) => canonical(left?.action) !== canonical(right?.action));
  const name = (index) => `${"AB"[index]}: ${agent(both[index].agent)}`;

  const summary = (record, index) =>
    card(
      link(`${"AB"[index]} · ${taskTitle(record)}`, to(`episodes/${record.id}`)),
      h(".about", origin(record)),
      record.grade ? gradeOf(record) : h("", resultBadge(record)),
    );
  const cell = (step, side) =>
    h(
      ".stack.tight",
      step && h("small.side", name(side)),
      step && stepCard(both[side].env, step, { key: `${side}.${step.step}`, causes: causesAt(both[side], step.step) }),
    );
  const row = (pair) => h(".pair", pair.map(cell));
  const shared = rows.slice(0, Math.max(0, firstDifference));
  return [
    heading("Side by side", firstDifference < 0 && "Both played the same actions."),
    differ(["env", "task", "split", "seed"])
      ? h("p.notice", "These episodes have different scenarios, so their steps are not comparable.")
      : differ(["version", "config", "options"]) && h("p.notice", "These were played by different rules."),
    h(".pair", both.map(summary)),
    shared.length > 0 && fold("shared", `${count(shared.length, "step")} with the same action`, () => shared.map(row)),
    firstDifference >= 0 && h("p.parting", `They diverge at step ${firstDifference + 1}`),
    rows.slice(shared.length).map(row),
    card(
      "Return",
      curves(
        "Return",
        both.map((record, index) => ({ name: name(index), values: settledReturns(record) })),
      ),
    ),
  ];
}
