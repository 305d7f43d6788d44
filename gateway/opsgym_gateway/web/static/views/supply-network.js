// Draws the center above its warehouses, each with its stock, and the flows that the last action ordered.

import { canvas, cssPercent } from "../components/charts.js";
import { h, svg } from "../lib/dom.js";
import { count, number, sum, words } from "../lib/format.js";

export function network({ center, warehouses }, action) {
  const sites = warehouses ?? center.warehouses;
  const names = Object.keys(sites);
  const skus = Object.keys(sites[names[0]].stock);
  const most = Math.max(10, ...[center, ...Object.values(sites)].flatMap((each) => Object.values(each?.stock ?? {})));
  const x = (name) => (100 * (names.indexOf(name) + 0.5)) / names.length;

  const { central_replenishments: shipments = [] } = action?.central_action ?? {};
  const shipped = (name) => units(shipments.filter((each) => normalise(each.to_warehouse) === name));
  const lanes = names.map((name) => ({
    d: `M50,0C50,60 ${x(name)},30 ${x(name)},100`,
    at: [x(name), 68],
    label: shipped(name) > 0 && `↓ ${shipped(name)}`,
    about: `shipped to ${name}`,
  }));
  const trades = transfers(action, names).map(({ from, to, units }, index, all) => {
    const depth = (80 * (index + 1)) / (all.length + 0.2);
    return {
      d: `M${x(from)},0C${x(from)},${(4 * depth) / 3} ${x(to)},${(4 * depth) / 3} ${x(to)},0`,
      at: [(x(from) + x(to)) / 2, depth],
      label: x(from) < x(to) ? `${units} →` : `← ${units}`,
      about: `from ${from} to ${to}`,
    };
  });

  const warehouse = (name) => {
    const { stock, orders, open_orders = orders.length, last_reward } = sites[name];
    const sold = last_reward?.fulfilled && h("small.good", `earned ${number(last_reward.fulfilled)}`);
    return site(name, shelves(stock, most), h("small", count(open_orders, "order")), sold);
  };
  const depot = center
    ? [shelves(center.stock, most), h("small", `${count(units(center.inbound), "unit")} inbound`)]
    : h("small", "Its stock is hidden from this role.");
  const key = (sku, index) => h("span", { class: `series-${index + 1}` }, words(sku));
  return h(
    ".network",
    { style: { "--sites": names.length } },
    h(".depot", site("center", depot)),
    band(lanes),
    h(".sites", names.map(warehouse)),
    trades.length > 0 && band(trades, 1 + 1.5 * trades.length),
    h(".legend", skus.map(key), h("span.bare", "Arrows: units ordered in the last round.")),
  );
}

const units = (entries) => sum(entries.map((each) => Number(each.units)));
const normalise = (name) => name.trim().toLowerCase();
const site = (name, ...content) => h(".site", h("strong", name), content);

function shelves(stock, most) {
  const shelf = ([sku, held], index) =>
    h(
      "",
      { class: `series-${index + 1}`, title: words(sku) },
      held,
      h(".column", { style: { "--share": held / most } }),
    );
  const label = Object.entries(stock)
    .map(([sku, held]) => `${held} ${words(sku)}`)
    .join(", ");
  return h(".shelves", { role: "img", "aria-label": label }, Object.entries(stock).map(shelf));
}

function band(flows, rems = 3) {
  const tag = ({ at: [x, y], label, about }) =>
    label &&
    h(
      "span.flow",
      { style: { left: cssPercent(x / 100), top: cssPercent(y / 100) } },
      label,
      h("span.unseen", ` ${about}`),
    );
  const path = ({ d, label }) => svg("path.lane", { d, class: label && "used" });
  return h(".band", { style: { height: `${rems}rem` } }, canvas(flows.map(path)), flows.map(tag));
}

/** Matches and proposals, summed for each pair. A signal's id starts with its warehouse. */
function transfers(action, names) {
  const { offer_matches = [], inventory_transfer_proposals = [] } = action?.central_action ?? {};
  const pairs = new Map();
  for (const each of [...offer_matches, ...inventory_transfer_proposals]) {
    const ends = [each.offer_signal_id ?? each.from_warehouse, each.request_signal_id ?? each.to_warehouse];
    const [from, to] = ends.map((end) => normalise(end).split(":")[0]);
    if (from === to || !names.includes(from) || !names.includes(to)) continue;
    pairs.set(`${from} ${to}`, { from, to, units: Number(each.units) + (pairs.get(`${from} ${to}`)?.units ?? 0) });
  }
  // The shortest come first, so that a longer arc passes below them.
  const span = ({ from, to }) => Math.abs(names.indexOf(from) - names.indexOf(to));
  return [...pairs.values()].sort((one, other) => span(one) - span(other));
}
