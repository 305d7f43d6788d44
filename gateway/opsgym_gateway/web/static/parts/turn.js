// What a model was sent and what it said, for one step.

import { h } from "../lib/dom.js";
import { cost, number, tokens } from "../lib/format.js";
import { badge, fold, muted } from "./layout.js";

const ORDINARY = [null, undefined, "stop", "tool_calls"];

// A caller may store any JSON as a message or a call.
const asText = (value) => (typeof value === "string" ? value : (JSON.stringify(value) ?? ""));

export function turn(said, key, usage) {
  if (said.continued) return muted("A further call of the turn before.");
  if (said.views) {
    const seat = ([name, own]) =>
      h(".seat", h("strong", name), own.agent && muted(" ", own.agent), turn(own, `${key}.${name}`, own.usage));
    return Object.entries(said.views).map(seat);
  }
  return h(
    ".turn",
    (said.prompt ?? []).map((each, index) => message(each, `${key}.${index}`)),
    h(
      ".said",
      h(
        ".role",
        "assistant",
        spending(usage),
        !ORDINARY.includes(said.finish_reason) && badge(said.finish_reason, "warn"),
      ),
      said.reasoning && h("p.text.reasoning", said.reasoning),
      said.content && h("p.text", said.content),
      said.tool_calls?.map(call),
      !said.content && !said.tool_calls?.length && muted("No reply."),
    ),
    said.error && h("p.notice.bad.text", said.error),
  );
}

function message({ role, content }, key) {
  const text = asText(content);
  const summary = [h("span.role", asText(role)), h("span.preview", text.slice(0, 200))];
  return fold(key, summary, () => h("p.text.sent", text));
}

function call(each) {
  const { name, arguments: given } = each.function ?? { arguments: each };
  return h("code.call", h("strong", asText(name)), `(${asText(given)})`);
}

function spending(usage) {
  if (!usage) return null;
  const parts = [
    tokens(usage),
    usage.seconds && `${number(usage.seconds)} s`,
    usage.cost && `cost ${cost(usage.cost)}`,
  ];
  return h("small", parts.filter(Boolean).join(" · "));
}
