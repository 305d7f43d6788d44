// Shows the steps of two episodes side by side.

import { curves } from "../components/charts.js";
import { loadView } from "../components/environment-view.js";
import { card, heading, link } from "../components/layout.js";
import { gradeOf, origin, resultBadge } from "../components/outcome.js";
import { empty } from "../components/page-states.js";
import { stepCard } from "../components/step.js";
import { to } from "../lib/address.js";
import * as api from "../lib/api.js";
import { h } from "../lib/dom.js";
import { agent, taskTitle } from "../lib/format.js";
import { settledReturns } from "../lib/record.js";

/** JSON with sorted keys, since two agents may order the keys of the same action differently. */
const canonical = (value) =>
  JSON.stringify(value, (_, each) =>
    each?.constructor === Object ? Object.entries(each).sort(([one], [other]) => (one < other ? -1 : 1)) : each,
  );

export default async function sideBySide({ query }) {
  const ids = [query.get("a"), query.get("b")];
  if (!ids.every(Boolean))
    return [heading("Side by side"), empty("Tick two episodes first.", ["Go to the history", to("history")])];
  const both = await Promise.all(ids.map(api.episode));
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
      step && stepCard(both[side].env, step, { key: `${side}.${step.step}` }),
    );
  const row = (pair, index) => [
    index === firstDifference && h("p.parting", `They diverge at step ${index + 1}`),
    h(".pair", pair.map(cell)),
  ];
  return [
    heading("Side by side", firstDifference < 0 && "Both played the same actions."),
    differ(["env", "task", "split", "seed"])
      ? h("p.notice", "These episodes have different scenarios, so their steps are not comparable.")
      : differ(["version", "config", "options"]) && h("p.notice", "These were played by different rules."),
    h(".pair", both.map(summary)),
    card(
      "Return",
      curves(
        "Return",
        both.map((record, index) => ({ name: name(index), values: settledReturns(record) })),
      ),
    ),
    rows.map(row),
  ];
}
