// Supply: the network with its stock and flows, the welfare over time, and each party's orders for the round.

import { curves } from "../components/charts.js";
import { card } from "../components/layout.js";
import { h } from "../lib/dom.js";
import { count, number, words } from "../lib/format.js";
import { observationAt, returns } from "../lib/record.js";
import { network } from "./supply-network.js";
import { roundForm } from "./supply-round.js";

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
  const { round, rounds, forecast } = parties[0];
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
      network(observation, record.steps[step - 1]?.action),
      forecast && forecastNotice(forecast),
    ),
    card(`${goal} over time: ${number(series[0].values.at(-1))}`, curves(goal, series, { unit: "round" })),
    act && card("Your move", roundForm(observation, detail.schemas.action, act)),
  ];
}

function forecastNotice({ first, last, factor, skus, warehouses }) {
  const what = `orders for ${skus.map(words).join(" and ")} come ${factor} times as often at ${warehouses.join(", ")}`;
  return h("p.notice", h("strong", "Forecast: "), `in rounds ${first} to ${last}, ${what}.`);
}
