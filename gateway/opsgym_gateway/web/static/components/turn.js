// Shows a model's prompt and reply for one step.

import { h } from "../lib/dom.js";
import { asText, cost, number, tokens } from "../lib/format.js";
import { badge, muted } from "./layout.js";
import { searchableFold } from "./search.js";

const ORDINARY = [null, undefined, "stop", "tool_calls"];

/** A caller may have stored any JSON as a message or a call. */
export function turn(reply, key, usage) {
  if (reply.continued) return muted("Another call from the previous turn.");
  if (reply.views) {
    const seat = ([name, own]) =>
      h(".seat", h("strong", name), own.agent && muted(" ", own.agent), turn(own, `${key}.${name}`, own.usage));
    return Object.entries(reply.views).map(seat);
  }
  return h(
    ".turn",
    (reply.prompt ?? []).map((each, index) => message(each, `${key}.${index}`)),
    h(
      ".said",
      h(
        ".role",
        "assistant",
        usageLine(usage),
        !ORDINARY.includes(reply.finish_reason) && badge(reply.finish_reason, "warn"),
      ),
      reply.reasoning && h("p.text.reasoning", reply.reasoning),
      reply.content && h("p.text", reply.content),
      reply.tool_calls?.map(call),
      !reply.content && !reply.tool_calls?.length && muted("No reply."),
    ),
    reply.error && h("p.notice.bad.text", reply.error),
  );
}

function message({ role, content }, key) {
  const text = asText(content);
  const summary = [h("span.role", asText(role)), h("span.preview", text.slice(0, 200))];
  return searchableFold(key, summary, content, () => h("p.text.sent", text));
}

function call(each) {
  const { name, arguments: given } = each.function ?? { arguments: each };
  return h("code.call", h("strong", asText(name)), `(${asText(given)})`);
}

function usageLine(usage) {
  if (!usage) return null;
  const parts = [
    tokens(usage),
    usage.seconds && `${number(usage.seconds)} s`,
    usage.cost && `cost ${cost(usage.cost)}`,
  ];
  return h("small", parts.filter(Boolean).join(" · "));
}
