// Draws the center above its warehouses, each with its stock, and what moved in the last round.

import { canvas, count, cssPercent, h, signed, sum, svg, tone, words } from "../../static/view-kit.js";

export function network({ center, warehouses }, moved) {
  const sites = warehouses ?? center.warehouses;
  const names = Object.keys(sites);
  const skus = Object.keys(sites[names[0]].stock);
  const most = Math.max(10, ...[center, ...Object.values(sites)].flatMap((each) => Object.values(each?.stock ?? {})));
  const x = (name) => (100 * (names.indexOf(name) + 0.5)) / names.length;

  const shipped = (name) => units(moved.filter(({ from, to }) => from === "center" && to === name));
  const lanes = names.map((name) => ({
    d: `M50,0C50,60 ${x(name)},30 ${x(name)},100`,
    at: [x(name), 68],
    label: shipped(name) > 0 && `↓ ${shipped(name)}`,
    about: `shipped to ${name}`,
  }));
  const trades = transfers(moved, names).map(({ from, to, units }, index, all) => {
    const depth = (80 * (index + 1)) / (all.length + 0.2);
    return {
      d: `M${x(from)},0C${x(from)},${(4 * depth) / 3} ${x(to)},${(4 * depth) / 3} ${x(to)},0`,
      at: [(x(from) + x(to)) / 2, depth],
      label: x(from) < x(to) ? `${units} →` : `← ${units}`,
      about: `from ${from} to ${to}`,
    };
  });

  const warehouse = (name) => {
    const { stock, orders, open_orders = orders.length } = sites[name];
    return site(name, shelves(stock, most), h("small", count(open_orders, "order")), net(sites[name]));
  };
  const depot = center
    ? [shelves(center.stock, most), h("small", `${count(units(center.inbound), "unit")} inbound`), net(center)]
    : h("small", "Its stock is hidden from this role.");
  const key = (sku, index) => h("span", { class: `series-${index + 1}` }, words(sku));
  return h(
    ".network",
    { style: { "--sites": names.length } },
    h(".depot", site("center", depot)),
    band(lanes),
    h(".sites", names.map(warehouse)),
    trades.length > 0 && band(trades, 1 + 1.5 * trades.length),
    h(
      ".legend",
      skus.map(key),
      h("span.bare", "Arrows: units that moved in the last round. Net: that round's earnings after costs."),
    ),
  );
}

const units = (entries) => sum(entries.map((each) => each.units));
const site = (name, ...content) => h(".site", h("strong", name), content);

/** The center is not told a warehouse's earnings. */
function net({ last_reward, round }) {
  const earned = sum(Object.values(last_reward ?? {}));
  return last_reward && round > 1 && h("small", { class: tone(earned) }, `net ${signed(earned)}`);
}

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

/** What moved between warehouses, summed for each pair. */
function transfers(moved, names) {
  const between = moved.filter(({ from }) => names.includes(from));
  const pairs = Object.values(Object.groupBy(between, ({ from, to }) => `${from} ${to}`));
  // The shortest come first, so that a longer arc passes below them.
  const span = ({ from, to }) => Math.abs(names.indexOf(from) - names.indexOf(to));
  return pairs.map((own) => ({ ...own[0], units: units(own) })).sort((one, other) => span(one) - span(other));
}
