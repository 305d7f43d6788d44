// After the episode: the regret by cause, and each region's plan beside the cheapest one.

import { bars, card, h, muted, stats, table } from "../../static/view-kit.js";
import { Plan } from "./loading.js";
import { dollars, legend, pallet } from "./parts.js";

export function result({ record, observation, solution }) {
  const { breakdown, causes } = record.grade;
  const money = (name) => name in breakdown && dollars(breakdown[name]);
  const codes = [...new Set(causes.map((each) => each.code))];
  const regrets = codes.map((code) => [code, breakdown[code]]).sort(([, one], [, other]) => other - one);
  const plans =
    observation.regions.length > 0 && h(".stack", h("p.muted", { role: "status" }, "Finding the best plan…"));
  if (plans) {
    solution().then(
      (found) => plans.replaceChildren(...found.plans.map(comparison)),
      (error) =>
        plans.replaceChildren(h("p.notice.bad", { role: "alert" }, `The best plan cannot be shown. ${error.message}`)),
    );
  }
  return [
    stats(
      ["Cost", money("cost")],
      ["Optimum", money("optimum")],
      ["Regret", money("regret"), "The dollars lost"],
      ["Greedy plan", money("greedy")],
    ),
    card("Regret by cause", regrets.length ? bars(regrets, dollars) : muted("Nothing was lost.")),
    plans,
  ];
}

function comparison({ region, cost, impossible, best_bookings, best_cost }) {
  const [played, best] = [new Plan(region), new Plan(region, {}, best_bookings)];
  const load = (plan, other) => (truck) => {
    const orders = (truck ? plan.ordersOn(truck) : plan.unbooked()).toSorted((a, b) =>
      a.order_id < b.order_id ? -1 : 1,
    );
    const one = (order) => pallet(region, order, truck, { class: other.truckOf(order) !== truck && "differs" });
    return h(".row.pallets", orders.length ? orders.map(one) : muted("none"));
  };
  const price = (plan) => (truck) => dollars(plan.costOf(truck));
  const columns = [
    ["Truck", (truck) => (truck ? [truck.truck_id, h("small", truck.warehouse_id)] : "Unbooked"), "whole"],
    ["This plan", load(played, best), "half"],
    ["Cost", price(played), "figure minor"],
    ["The optimum", load(best, played), "half"],
    ["Cost", price(best), "figure minor"],
  ];
  const trucks = Object.values(region.trucks).filter((each) => !each.withdrawn);
  return card(
    `${region.region_id}: ${dollars(cost)}, against ${dollars(best_cost)} at best`,
    impossible.length > 0 &&
      h(
        "p.notice",
        `These bookings do not count, as they are impossible in the region as it should be: ${impossible.join(", ")}.`,
      ),
    table(`Plans for ${region.region_id}`, columns, [...trucks, undefined]),
    h(".row.apart", legend(["differs", "elsewhere in the other plan"]), h("small", "Other plans may be as cheap.")),
  );
}
