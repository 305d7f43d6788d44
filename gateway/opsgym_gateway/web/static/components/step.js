// Shows one step: the model's turn, the action, the service calls behind it, and its outcome.

import { h } from "../lib/dom.js";
import { count, signed, tone, words } from "../lib/format.js";
import { causeNotices } from "./causes.js";
import { summarise } from "./environment-view.js";
import { badge, data, fold, reward } from "./layout.js";
import { searchableFold } from "./search.js";
import { turn } from "./turn.js";

/** With `pick`, its number is a button that selects it. `causes` are the losses that happened at this step. */
export function stepCard(env, step, { pick, key = step.step, causes = [], sought } = {}) {
  const { action, info, service_calls: calls } = step;
  const section = (name, value, draw = data) => searchableFold(`${key}.${name}`, name, value, () => draw(value));
  const { name, detail } = action ? summarise(env, action) : { name: "no action" };
  const number = pick
    ? h("button.number", { onclick: () => pick(step.step), "aria-label": `Show step ${step.step}` }, step.step)
    : h("span.number", step.step);
  const marks = [!info.valid && badge("invalid", "bad"), step.by && badge(`by the ${step.by}`)];
  const term = ([label, value]) => h("span", `${words(label)} `, h("b", { class: tone(value) }, signed(value)));
  return h(
    "article.step",
    h("header", number, h("strong", name), ...marks, reward(step.reward)),
    causeNotices(causes, `${key}.causes`, sought),
    step.turn && turn(step.turn, `${key}.turn`, step.usage),
    !step.turn?.tool_calls?.length && detail && h("p.text.detail", detail),
    h("p.text", info.explanation),
    h(".terms", Object.entries(info.reward_breakdown).map(term)),
    h(
      ".folds",
      action && section("Action", action),
      calls?.length > 0 && section(count(calls.length, "service call"), calls, (all) => all.map(serviceCall)),
      info.tool_result && section("Tool result", info.tool_result),
      fold(`${key}.observation`, "Observation", () => data(step.observation)),
    ),
  );
}

function serviceCall({ service, tool, arguments: given, result, error }) {
  return h(
    ".seat.stack.tight",
    h("code.call", h("strong", `${service}.${tool}`), `(${JSON.stringify(given)})`),
    error ? h("p.notice.bad.text", error) : data(result ?? null),
  );
}
