// Logistics: the order, the stock and the customer's sentiment.

import {
  badge,
  card,
  count,
  facts,
  field,
  fieldsAsText,
  form,
  h,
  input,
  menu,
  meter,
  muted,
  number,
  score,
  sum,
  table,
  title,
  words,
} from "../../static/view-kit.js";

const STATUS = {
  delayed: "bad",
  lost: "bad",
  cancelled: "warn",
  refunded: "warn",
  rerouted: "good",
  delivered: "good",
};

export const summarise = ({ tool, parameters }) => ({ name: tool, detail: fieldsAsText(parameters) });

export function draw({ observation, act, detail }) {
  const { task_description, order_status: order, inventory_state: stock, customer_sentiment: sentiment } = observation;
  const bar = meter(sentiment, sentiment < 0.4 ? "bad" : sentiment >= 0.7 && "good");
  return [
    card(
      "The case",
      h("p.lead", task_description),
      h(".bars", h("span", "Customer sentiment"), bar, h("strong.figure", score(sentiment))),
      h(
        "ul.notes",
        [...observation.hints, ...observation.constraints].map((each) => h("li", each)),
      ),
    ),
    h(
      ".columns",
      card("Order", order ? orderFacts(order) : muted("Not looked up yet.")),
      card("Stock", stock ? stockTable(stock, order) : muted("Not checked yet.")),
    ),
    act &&
      card(
        "Tools",
        h(
          ".tools",
          detail.tools.map((tool) => toolForm(tool, observation, act)),
        ),
      ),
  ];
}

function orderFacts(order) {
  return [
    h(".row", h("strong", order.order_id), badge(words(order.status), STATUS[order.status])),
    h(".route", h("span", order.warehouse_id), h("span.way"), h("span", order.destination)),
    facts(
      ["Goods", `${order.quantity} × ${order.product_name}, $${score(order.amount)}`],
      ["Product id", order.product_id],
      ["Carrier", order.carrier],
      ["Shipped", order.shipped_on],
      ["Last seen", order.last_known_location],
      ["Due", order.estimated_delivery],
      ["Delay", order.delay_reason],
    ),
  ];
}

function stockTable(stock, order) {
  const level = (site) => {
    if (!site.working) return [badge(number(site.available_stock)), h("small.bad", "not working")];
    return badge(number(site.available_stock), site.available_stock >= (order?.quantity ?? 1) ? "good" : "plain");
  };
  const place = (site) => [h("span.whole", site.warehouse_id), h("small", site.location)];
  const trip = ({ distance_km: km, estimated_reroute_days: days }) =>
    km !== null && [`${number(km)} km`, days !== null && h("small", count(days, "day"))];
  const closed = sum(stock.warehouses.filter((site) => !site.working).map((site) => site.available_stock));
  const why = closed > 0 && `, of which ${closed} cannot ship because their warehouse is not working`;
  return [
    h(".row", h("strong", stock.product_id), badge(words(stock.level))),
    h("p", `${count(stock.quantity, "unit")} in all`, why, "."),
    table(
      "Stock",
      [
        ["Warehouse", place],
        ["Units", level, "figure"],
        ["Away", trip, "figure"],
      ],
      stock.warehouses.toSorted((a, b) => a.distance_km - b.distance_km),
    ),
  ];
}

const withNumbers = (values) =>
  "refund_amount" in values ? { ...values, refund_amount: Number(values.refund_amount) } : values;

function toolForm({ name, description, parameters }, observation, act) {
  const { order_status: order, inventory_state: stock } = observation;
  const known = {
    order_id: order?.order_id ?? observation.task_description.match(/ORD-\d+/)?.[0],
    product_id: order?.product_id,
    location: order?.destination,
  };
  const control = (parameter) => {
    const common = { required: true, "data-key": `${name}.${parameter}` };
    const optional = { ...common, required: false };
    if (parameter === "status") return menu(parameter, parameters.properties.status.enum, common);
    if (parameter === "delivery_date") return input(parameter, { type: "date", ...optional });
    if (parameter === "refund_amount") return input(parameter, { type: "number", min: 0, step: 0.01, ...optional });
    if (parameter === "message")
      return h("textarea", { name: parameter, rows: 2, placeholder: "Optional", ...optional });
    if (parameter !== "warehouse_id" || !stock) return input(parameter, { value: known[parameter], ...common });
    return menu(
      parameter,
      stock.warehouses.map((each) => each.warehouse_id),
      common,
    );
  };
  return form(
    "tool",
    (values) => act({ tool: name, parameters: withNumbers(values) }),
    h("small", description),
    h(
      ".fields",
      Object.keys(parameters.properties).map((each) => field(title(each), control(each))),
    ),
    h("button", title(name).replace("crm", "CRM")),
  );
}
