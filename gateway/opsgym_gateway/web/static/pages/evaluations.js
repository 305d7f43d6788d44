// Lists evaluations, and picks two to compare.

import { pairPicker } from "../components/controls.js";
import { badge, card, heading, link, table, tags } from "../components/layout.js";
import { empty } from "../components/page-states.js";
import { currentPage, pager } from "../components/pager.js";
import { poll } from "../components/poll.js";
import { agentOf, envsOf, isChanging, progress, sections, statusOf } from "../components/progress.js";
import { go, to } from "../lib/address.js";
import * as api from "../lib/api.js";
import { fill, h, onChange } from "../lib/dom.js";
import { cost, number, range, score, short, time, words } from "../lib/format.js";
import { setupLine } from "../lib/setups.js";

export default async function evaluations({ query, signal }) {
  const [list, notice] = [h(".stack"), h("")];
  const scores = scoreCells(signal);
  const picker = pairPicker("Compare the two ticked", (a, b) => go("compare", { a, b }));
  let listed = [];
  const who = (each) => [
    h(".row", link(agentOf(each), to(`evaluations/${each.id}`)), each.external && badge("external"), tags(each.tags)),
    h("small", `${playedIn(each)} · ${each.split} · ${short(each.id)}`),
    h("small.name", setupLine(each, listed)),
    each.error && h("small.bad.name.clamped", each.error),
  ];
  const columns = [
    [h("span.unseen", "Compare"), (each) => picker.box(each.id, `Compare ${agentOf(each)} ${short(each.id)}`), "tick"],
    ["Agent", who],
    [["Score", h("span.minor", " (95% interval)")], scores.cell, "figure"],
    ["Status", statusOf],
    ["Progress", (each) => progress(each.counts), "minor"],
    ["Tokens", (each) => number(each.spent.tokens), "figure minor"],
    ["Cost", (each) => cost(each.spent.cost), "figure minor"],
    ["Started", (each) => time(each.created_at), "whole minor"],
  ];
  const show = onChange(list, ({ items, next_cursor }) => {
    listed = items;
    if (!items.length) return empty("There are no evaluations yet.", ["Run one", to("watch")]);
    return [card(null, table("Evaluations", columns, items)), pager("evaluations", query, next_cursor)];
  });
  const refresh = async () => {
    const page = await api.get("v1/evaluations", currentPage(query));
    show(page);
    return page.items;
  };
  const follow = async () => {
    const items = await refresh();
    await scores.update(items);
    return items.some(isChanging);
  };
  await refresh();
  poll(signal, notice, follow, 0);
  const run = h("a.button.primary", { href: to("watch") }, "New evaluation");
  return [heading("Evaluations", null, picker.action, run), sections("All evaluations"), notice, list];
}

/** Its environments, and its task if it named only one. */
const playedIn = ({ env, tasks }) => `${envsOf({ env })}${tasks?.length === 1 ? `, ${words(tasks[0])}` : ""}`;

/** The API's list has no scores, since each one reads a whole evaluation. They are loaded afterwards, one by one. */
function scoreCells(signal) {
  const [cells, graded] = [new Map(), new Map()];
  const cell = ({ id }) => cells.get(id) ?? cells.set(id, h("")).get(id);
  async function update(items) {
    for (const { id, counts } of items) {
      if (signal.aborted || graded.get(id) === counts.completed) continue;
      const { mean_score, score_interval } = (await api.get(`v1/evaluations/${id}`)).summary.overall;
      const interval = score_interval && h(".minor", h("small", range(score_interval)));
      fill(cell({ id }), h("strong", score(mean_score)), interval);
      graded.set(id, counts.completed);
    }
  }
  return { cell, update };
}
