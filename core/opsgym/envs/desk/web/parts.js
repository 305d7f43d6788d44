// Small parts that the desk's screens share.

import { button, h, number, table } from "../../static/view-kit.js";
import { daysLate, goodsOf } from "./loading.js";

export const dollars = (amount) => `$${number(amount)}`;

/** A button that makes a call, and so costs a step. It is absent when the episode is only being read. */
export function callButton({ call }, text, tool, parameters, more) {
  return call && button(text, () => call(tool, parameters), { class: "calls", ...more });
}

export function linesOf(region, { lines }) {
  return Object.entries(lines)
    .map(([id, units]) => `${units} ${region.products[id].name}`)
    .join(", ");
}

/** An order on a truck, or on none. With `onclick` it is a button. */
export function pallet(region, order, truck, { class: more, ...attributes } = {}) {
  const [goods, late] = [goodsOf(region, order)[0] ?? "general", daysLate(region, order, truck)];
  const about = `${order.order_id}, ${goods}, zone ${order.zone}, ${late ? `days late: ${late}` : "on time"}`;
  const named = attributes.onclick ? { type: "button", "aria-label": about } : {};
  return h(
    attributes.onclick ? "button.pallet" : "span.pallet",
    { class: [goods, truck && late > 0 && "late", more], title: about, ...named, ...attributes },
    order.order_id,
  );
}

/** A key to the pallets' colours. Each extra entry is `[class, text]`. */
export function legend(...extra) {
  const entries = [["general", "general"], ["food", "food"], ["chemical", "chemical"], ["late", "late"], ...extra];
  return h(
    ".row.key",
    entries.map(([kind, text]) => h("small", h("span.pallet", { class: kind }), text)),
  );
}

/** The figures that `correct_stock` sets. */
export function shelves({ region_id, products, stock }) {
  const column = (warehouse) => [warehouse, ({ product_id }) => stock[warehouse][product_id], "figure"];
  const name = ({ product_id, name }) => `${product_id} ${name}`;
  return table(
    `Shelves in ${region_id}`,
    [["Product", name], ...Object.keys(stock).map(column)],
    Object.values(products),
  );
}
