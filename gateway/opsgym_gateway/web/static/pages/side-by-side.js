// Two episodes, step beside step.

import { to } from "../lib/address.js";
import * as api from "../lib/api.js";
import { h } from "../lib/dom.js";
import { agent, taskTitle } from "../lib/format.js";
import { settledReturns } from "../lib/record.js";
import { curves } from "../parts/charts.js";
import { card, heading, link } from "../parts/layout.js";
import { gradeOf, origin, verdict } from "../parts/outcome.js";
import { empty } from "../parts/states.js";
import { stepCard } from "../parts/step.js";

/** Two agents may send one action with its keys in another order. */
const canonical = (value) =>
  JSON.stringify(value, (_, each) =>
    each?.constructor === Object ? Object.entries(each).sort(([one], [other]) => (one < other ? -1 : 1)) : each,
  );

export default async function sideBySide({ query }) {
  const ids = [query.get("a"), query.get("b")];
  if (!ids.every(Boolean))
    return [heading("Side by side"), empty("Tick two episodes first.", ["Go to the history", to("history")])];
  const both = await Promise.all(ids.map(api.episode));
  const [a, b] = both;
  const differ = (names) => names.some((name) => canonical(a[name]) !== canonical(b[name]));
  const length = Math.max(a.steps.length, b.steps.length);
  const rows = Array.from({ length }, (_, index) => both.map(({ steps }) => steps[index]));
  const parting = rows.findIndex(([left, right]) => canonical(left?.action) !== canonical(right?.action));
  const name = (index) => `${"AB"[index]}: ${agent(both[index].agent)}`;

  const summary = (record, index) =>
    card(
      link(`${"AB"[index]} · ${taskTitle(record)}`, to(`episodes/${record.id}`)),
      h(".about", origin(record)),
      record.grade ? gradeOf(record) : h("", verdict(record)),
    );
  const cell = (step, side) =>
    h(
      ".stack.tight",
      step && h("small.side", name(side)),
      step && stepCard(both[side].env, step, { key: `${side}.${step.step}` }),
    );
  const row = (pair, index) => [
    index === parting && h("p.parting", `They part ways at step ${index + 1}`),
    h(".pair", pair.map(cell)),
  ];
  return [
    heading("Side by side", parting < 0 && "Both played the same actions."),
    differ(["env", "task", "split", "seed"])
      ? h("p.notice", "These are not of one scenario, so their steps do not answer the same problem.")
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
