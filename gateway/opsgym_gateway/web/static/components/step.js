// Shows one step: the model's turn, the action and its outcome.

import { h } from "../lib/dom.js";
import { signed, tone, words } from "../lib/format.js";
import { summarise } from "./environment-view.js";
import { badge, data, fold, reward } from "./layout.js";
import { turn } from "./turn.js";

/** With `pick`, its number is a button that selects it. */
export function stepCard(env, step, { pick, key = step.step } = {}) {
  const { action, info } = step;
  const { name, detail } = action ? summarise(env, action) : { name: "no action" };
  const number = pick
    ? h("button.number", { onclick: () => pick(step.step), "aria-label": `Show step ${step.step}` }, step.step)
    : h("span.number", step.step);
  const marks = [!info.valid && badge("invalid", "bad"), step.by && badge(`by the ${step.by}`)];
  const term = ([label, value]) => h("span", `${words(label)} `, h("b", { class: tone(value) }, signed(value)));
  return h(
    "article.step",
    h("header", number, h("strong", name), ...marks, reward(step.reward)),
    step.turn && turn(step.turn, `${key}.turn`, step.usage),
    !step.turn?.tool_calls?.length && detail && h("p.text.detail", detail),
    h("p.text", info.explanation),
    h(".terms", Object.entries(info.reward_breakdown).map(term)),
    h(
      ".folds",
      action && fold(`${key}.action`, "Action", () => data(action)),
      info.tool_result && fold(`${key}.result`, "Tool result", () => data(info.tool_result)),
      fold(`${key}.observation`, "Observation", () => data(step.observation)),
    ),
  );
}
