// Supply: the network with its stock and flows, the welfare over time, and each party's orders for the round.

import { card, count, curves, h, number, observationAt, returns, words } from "../../static/view-kit.js";
import { network } from "./network.js";
import { roundForm } from "./round.js";

const NOUNS = {
  central_procurements: "purchase",
  central_liquidations: "liquidation",
  central_replenishments: "shipment",
  inventory_transfer_proposals: "proposal",
  offer_matches: "matched trade",
  order_decisions: "decision",
  inventory_offers: "offer",
  inventory_requests: "request",
  transfer_responses: "response",
  local_priority: "priority change",
};

const partiesOf = ({ center, warehouses = {} }) => [...(center ? [center] : []), ...Object.values(warehouses)];

export function summarise({ central_action: center, warehouse_actions: warehouses }) {
  const line = ([party, lists]) => {
    const given = Object.entries(lists ?? {}).filter(([, entries]) => entries.length);
    const counted = given.map(([name, { length }]) => count(length, NOUNS[name] ?? words(name)));
    return counted.length > 0 && `${party}: ${counted.join(", ")}`;
  };
  const lines = Object.entries({ center, ...warehouses })
    .map(line)
    .filter(Boolean);
  return { name: lines.length ? "round" : "idle round", detail: lines.join("\n") };
}

export function draw({ observation, record, step, act, detail }) {
  const parties = partiesOf(observation);
  const { round, rounds, forecast, usual_demand } = parties[0];
  const usual = Object.entries(usual_demand).map(([sku, units]) => `${units} ${words(sku)}`);
  const goal = observation.center && observation.warehouses ? "welfare" : "your reward";
  const totals = Array.from({ length: step + 1 }, (_, each) => partiesOf(observationAt(record, each)));
  const own = ({ name }, index) => ({ name, values: totals.map((each) => each[index].total_reward) });
  const series = [
    { name: goal, values: returns(record.steps.slice(0, step)) },
    ...(parties[1] ? parties.map(own) : []),
  ];
  return [
    card(
      round > rounds ? "Network at the end" : `Network in round ${round} of ${rounds}`,
      network(observation, record.steps[step - 1]?.info.tool_result?.moved ?? []),
      h("p", h("strong", "Usual demand: "), `${usual.join(", ")} a round at each warehouse.`),
      forecast && forecastNotice(forecast),
    ),
    card(`${goal} over time: ${number(series[0].values.at(-1))}`, curves(goal, series, { unit: "round" })),
    act && card("Your move", roundForm(observation, detail.schemas.action, act)),
  ];
}

function forecastNotice({ first, last, factor, skus, warehouses, longest_notice }) {
  const what =
    factor === 1
      ? `new orders are due within ${count(longest_notice, "round")}`
      : `orders for ${skus.map(words).join(", ")} come ${factor} times as often at ${warehouses.join(", ")}`;
  return h("p.notice", h("strong", "Forecast: "), `in rounds ${first} to ${last}, ${what}.`);
}
