// Lists evaluations, and picks two to compare.

import { go, to } from "../lib/address.js";
import * as api from "../lib/api.js";
import { h, onChange } from "../lib/dom.js";
import { cost, number, short, time } from "../lib/format.js";
import { poll } from "../lib/poll.js";
import { pairPicker } from "../parts/controls.js";
import { card, heading, link, table, tags } from "../parts/layout.js";
import { pager } from "../parts/pager.js";
import { agentOf, isChanging, progress, sections, statusOf } from "../parts/progress.js";
import { empty } from "../parts/states.js";

export default async function evaluations({ query, signal }) {
  const [list, notice] = [h(".stack"), h("")];
  const picker = pairPicker("Compare the two ticked", (a, b) => go("compare", { a, b }));
  const who = (each) => [
    h(".row", link(agentOf(each), to(`evaluations/${each.id}`)), tags(each.tags)),
    h("small", `${[each.env].flat().join(", ")} · ${each.split} · ${short(each.id)}`),
  ];
  const columns = [
    [h("span.unseen", "Compare"), (each) => picker.box(each.id, `Compare ${agentOf(each)} ${short(each.id)}`), "tick"],
    ["Agent", who],
    ["Status", statusOf],
    ["Progress", (each) => progress(each.counts), "minor"],
    ["Tokens", (each) => number(each.spent.tokens), "figure minor"],
    ["Cost", (each) => cost(each.spent.cost), "figure minor"],
    ["Started", (each) => time(each.created_at), "whole minor"],
  ];
  const show = onChange(list, ({ items, next_cursor }) => {
    if (!items.length) return empty("There are no evaluations yet.", ["Run one", to("watch")]);
    return [card(null, table("Evaluations", columns, items)), pager("evaluations", query, next_cursor)];
  });
  const refresh = async () => {
    const page = await api.get("v1/evaluations", query);
    show(page);
    return page.items.some(isChanging);
  };
  if (await refresh()) poll(signal, notice, refresh);
  const run = h("a.button.primary", { href: to("watch") }, "New evaluation");
  return [heading("Evaluations", null, picker.action, run), sections("All evaluations"), notice, list];
}
