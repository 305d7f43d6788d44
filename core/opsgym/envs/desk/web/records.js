// The orders, customers and products that have been looked up, and buttons for those that a ticket points to.

import { badge, fold, h, words } from "../../static/view-kit.js";
import { callButton, dollars, shelves } from "./parts.js";

const MONEY = ["shipping", "paid", "total", "refunded", "credited", "price"];

function shownAs(name, value) {
  if (MONEY.includes(name)) return dollars(value);
  if (!Array.isArray(value)) return value;
  const item = ({ product, units, unit_price }) =>
    `${units} ${product}${unit_price ? ` at ${dollars(unit_price)}` : ""}`;
  return value.map((each) => (each.product ? item(each) : each)).join(", ") || "none";
}

function sheet(heading, fields, ...more) {
  const fact = ([name, value]) => h("", { class: name }, h("dt", words(name)), h("dd", shownAs(name, value)));
  return h("section.record", h("h3", heading), h("dl", Object.entries(fields).map(fact)), more);
}

function orderSheet(desk, { order_id, unsure, ...fields }) {
  const reread = callButton(desk, `Read ${order_id} again`, "get_order", { order_id });
  return sheet(`Order ${order_id}`, fields, unsure && h(".row", badge("A change timed out", "warn"), reread));
}

const customerSheet = ({ customer_id, ...fields }) => sheet(`Customer ${customer_id}`, fields);
const productSheet = ({ name, ...fields }) => sheet(`Product: ${name}`, fields);

function listSheet([customer, { rows }]) {
  const lines = Object.values(rows).map(({ order_id, status, items }) => [order_id, `${status}: ${items}`]);
  return sheet(`Orders of ${customer}`, Object.fromEntries(lines));
}

/** Returns the ticket's records, which of the notes they show, and the likely parameters of a change. */
export function recordsOf(desk, { text = "", exchanges = [], customer_id }) {
  const { notes, detail, observation } = desk;
  const said = [text, ...exchanges.map((each) => each.customer)].join(" ");
  const [customer, list] = [notes.customers[customer_id], notes.orderLists[customer_id]];
  const own = Object.values(notes.orders).filter((each) => customer_id && each.customer_id === customer_id);
  const orderIds = new Set([...(said.match(/\bO\d{3}\b/g) ?? []), ...own.map((each) => each.order_id)]);
  const orders = [...orderIds].map((id) => notes.orders[id]).filter(Boolean);
  const items = [...new Set(orders.flatMap((each) => each.items ?? []).map((each) => each.product))];
  const products = Object.values(notes.products).filter(({ name }) => items.includes(name) || said.includes(name));
  const regions = observation.regions.filter((id) => !customer_id && said.includes(id));

  const offers = (tool) => detail?.tools.some((each) => each.name === tool);
  const lookUp = (tool, name, value, label = `Get ${value}`) =>
    offers(tool) && callButton(desk, label, tool, { [name]: value });
  const unread = new Set([...orderIds, ...Object.keys(list?.rows ?? {})].filter((id) => !notes.orders[id]?.items));
  const lookUps = [
    [...unread].map((id) => lookUp("get_order", "order_id", id)),
    customer_id && !customer && lookUp("get_customer", "customer_id", customer_id),
    customer_id && !list && lookUp("list_orders", "customer_id", customer_id, "List their orders"),
    items.filter((name) => !notes.products[name]).map((name) => lookUp("get_product", "product", name)),
    regions.filter((id) => !notes.regions[id]).map((id) => lookUp("view_region", "region_id", id, `View ${id}`)),
  ].flat();
  const node = [
    orders.map((each) => orderSheet(desk, each)),
    customer && customerSheet(customer),
    list && listSheet([customer_id, list]),
    products.map(productSheet),
    regions.map((id) => notes.regions[id] && shelves(notes.regions[id])),
    lookUps.some(Boolean) && h(".row", lookUps),
  ];
  // A default is given only where there is one candidate, so that the form does not choose for the player.
  const only = (candidates) => (candidates.length === 1 ? candidates[0] : null);
  const defaults = { order_id: only(orders)?.order_id, product: only(items) };
  return { node, defaults, shown: [...orders, customer, list, ...products] };
}

/** Everything else that has been looked up. */
export function otherRecords(desk, shown = []) {
  const { orders, customers, products, orderLists } = desk.notes;
  const rest = (records) => Object.entries(records).filter(([, each]) => !shown.includes(each));
  const many = [orders, customers, products, orderLists].flatMap(rest).length;
  const sheets = () => [
    rest(orders).map(([, each]) => orderSheet(desk, each)),
    rest(customers).map(([, each]) => customerSheet(each)),
    rest(orderLists).map(listSheet),
    rest(products).map(([, each]) => productSheet(each)),
  ];
  return many > 0 && fold("other records", `Other records (${many})`, sheets);
}
