// One region's loading board. Moves go into a draft, which costs nothing until it is booked.

import { badge, button, card, count, fold, h, muted, select } from "../../static/view-kit.js";
import { goodsOf, orderCost, Plan } from "./loading.js";
import { callButton, dollars, legend, linesOf, pallet, shelves } from "./parts.js";

const SORTS = {
  "costliest first": (region) => (one, other) => orderCost(region, other) - orderCost(region, one),
  "by zone": () => (one, other) => one.zone.localeCompare(other.zone),
  "by number": () => (one, other) => one.order_id.localeCompare(other.order_id),
};
const ARROWS = { ArrowDown: 1, ArrowRight: 1, ArrowUp: -1, ArrowLeft: -1 };

/** The region's bookings with the player's draft on top. */
export const draftPlan = ({ memory, call }, region) => new Plan(region, call ? memory.drafts[region.region_id] : {});

export function board(desk, regionId) {
  const region = desk.notes.regions[regionId];
  const look = (text) => callButton(desk, text, "view_region", { region_id: regionId }, { "data-key": "look" });
  if (!region) return card(null, h(".row", muted(`No call has shown ${regionId} yet.`), look(`View ${regionId}`)));

  const plan = draftPlan(desk, region);
  const view = { ...desk, region, plan, picked: region.orders[desk.memory.picked], ...moves(desk, region, plan) };
  const refusal = ({ order_id, reason }) => h("p.notice.bad", `Refused ${order_id}: ${reason}`);
  return h(
    "section.card.board",
    { onkeydown: (event) => onKey(event, view) },
    totals(view),
    region.stale && h(".notice.row.apart", "The region may have changed since it was viewed.", look("View it again")),
    region.refused.map(refusal),
    pickedBar(view),
    h(
      ".yard",
      waiting(view),
      h(
        ".stack.tight.warehouses",
        { "data-arrows": true },
        Object.keys(region.stock).map((id) => warehouse(view, id)),
      ),
    ),
    h(
      ".row.apart",
      desk.call ? legend(["drafted", "not booked yet"]) : legend(),
      !region.stale && look("View it again"),
    ),
    fold("shelves", "Stock on the shelves, with what is booked", () => shelves(region)),
  );
}

const focus = (selector) => document.querySelector(`.board ${selector}`)?.focus();
const focusOrder = (id) => focus(`[data-key="order ${id}"]`);

function moves({ memory, redraw, call }, region, plan) {
  function pick(id) {
    const last = memory.picked;
    memory.picked = id === last ? null : id;
    redraw();
    if (!memory.picked) focusOrder(last);
    else if (call) focus(".load");
  }

  /** Puts the picked order on a truck, or on none, and moves on to the next waiting order. */
  function place(truckId) {
    const id = memory.picked;
    const queue = [...document.querySelectorAll(".board .order")].map((each) => each.dataset.order);
    const next = queue.includes(id) ? (queue[queue.indexOf(id) + 1] ?? queue.at(-2)) : null;
    // The draft is rebuilt from the plan, so that a move which no longer fits cannot come back later.
    const others = plan.changed().filter((each) => each !== id);
    const draft = Object.fromEntries(others.map((each) => [each, plan.bookings[each] ?? null]));
    memory.drafts[region.region_id] = { ...draft, [id]: truckId };
    Object.assign(memory, { picked: null, focused: next ?? id });
    redraw();
    focusOrder(memory.focused);
  }

  function discard() {
    Object.assign(memory, { picked: null, drafts: { ...memory.drafts, [region.region_id]: {} } });
    redraw();
  }

  async function book() {
    for (const [tool, parameters] of plan.calls()) if (!(await call(tool, parameters))?.info.valid) return;
    discard();
  }
  return { pick, place, discard, book };
}

/** A list is one stop for Tab, and the arrows move within it. While an order is picked, they move between trucks. */
function onKey(event, { picked, pick }) {
  if (event.key === "Escape" && picked) pick(null);
  const [by, list] = [ARROWS[event.key], event.target.closest("[data-arrows]")];
  if (!by || !list) return;
  event.preventDefault();
  const all = [...list.querySelectorAll(event.target.matches(".load") ? ".load" : "button:not(.load)")];
  all.at((all.indexOf(event.target) + by) % all.length).focus();
}

/** The attributes of a button that picks an order. `list` has the orders that share its stop for Tab. */
function picker({ memory, picked, pick }, order, list) {
  const stop = list.find((each) => each.order_id === (memory.picked ?? memory.focused)) ?? list[0];
  return {
    onclick: () => pick(order.order_id),
    tabindex: order === stop ? 0 : -1,
    "aria-pressed": String(order === picked),
    "data-key": `order ${order.order_id}`,
  };
}

function totals({ region, plan, call, book, discard }) {
  const [changed, waitingCount] = [plan.changed().length, plan.unbooked().length];
  const loaded = Object.keys(plan.bookings).length;
  const figure = (value, label) => h("span.total", h("strong", value), muted(label));
  return h(
    ".row.apart",
    h(
      ".row.totals",
      figure(
        dollars(plan.cost()),
        call && changed ? `as drafted, ${dollars(new Plan(region).cost())} as booked` : "cost",
      ),
      figure(`${loaded} of ${loaded + waitingCount}`, "orders loaded"),
    ),
    call &&
      changed > 0 &&
      h(
        ".row",
        button("Discard", discard),
        button(`Book ${count(changed, "change")} in ${count(plan.calls().length, "step")}`, book, { class: "primary" }),
      ),
  );
}

function pickedBar({ region, plan, picked, place, call }) {
  if (!picked) {
    const hint = call
      ? "Pick an order, then a truck. The arrow keys move, and Escape cancels."
      : "Pick an order to read it.";
    return h("p.picked.muted", hint);
  }
  const { order_id, zone, due_day, late_cost } = picked;
  const handling = Object.keys(region.stock).map((id) => `${id} ${dollars(picked.handling[id] ?? 0)}`);
  const takeOff = button("Take it off its truck", () => place(null), { class: "quiet" });
  return h(
    ".picked.row.holding",
    h("strong", order_id),
    `${linesOf(region, picked)} to zone ${zone}, due day ${due_day}, ${dollars(late_cost)} a day late`,
    muted(`Unbooked: ${dollars(orderCost(region, picked))}. Handling: ${handling.join(", ")}.`),
    Object.values(region.trucks).every((truck) => plan.obstacle(picked, truck)) &&
      badge("no truck can take it now", "warn"),
    call && plan.truckOf(picked) && takeOff,
  );
}

function waiting(view) {
  const { region, plan, memory, redraw } = view;
  const orders = plan.unbooked().sort(SORTS[memory.sort ?? "costliest first"](region));
  const row = (order) =>
    h(
      "button.order",
      {
        type: "button",
        class: [goodsOf(region, order)[0] ?? "general", region.bookings[order.order_id] && "drafted"],
        "data-order": order.order_id,
        ...picker(view, order, orders),
      },
      h(
        "span.row",
        h("strong", order.order_id),
        h("span.zone", order.zone),
        h("small", `due ${order.due_day}, ${dollars(order.late_cost)} a day`),
      ),
      h(
        "small",
        linesOf(region, order),
        goodsOf(region, order).map((kind) => ` (${kind})`),
      ),
    );
  const onchange = ({ target }) => {
    memory.sort = target.value;
    redraw();
  };
  const aside = Object.values(region.orders).filter(({ status }) => status !== "open");
  return h(
    ".stack.tight.waiting",
    h(
      ".row.apart",
      h("h2", `Waiting (${orders.length})`),
      select(null, Object.keys(SORTS), memory.sort, { "aria-label": "Sort the orders", onchange }),
    ),
    h(
      ".orders",
      { "data-key": `orders ${region.region_id}`, "data-arrows": true },
      orders.length ? orders.map(row) : muted("Every order is on a truck."),
    ),
    h("small", `An order left here arrives on day ${region.unbooked_day}. These cost ${dollars(plan.costOf())}.`),
    aside.length > 0 &&
      h(
        ".row",
        aside.map(({ order_id, status }) => badge(`${order_id} ${status}`)),
      ),
  );
}

function warehouse(view, id) {
  const { region, plan, picked } = view;
  const shelf = ({ product_id, name }) => {
    const [free, wanted] = [plan.freeStock(id, product_id), picked?.lines[product_id]];
    const short = wanted > plan.freeStock(id, product_id, picked);
    return h("li", { class: [wanted && "wanted", short && "short", !free && "out"] }, h("b", free), ` ${name}`);
  };
  const trucks = Object.values(region.trucks).filter((each) => each.warehouse_id === id);
  return h(
    "section.warehouse",
    h(
      ".stock",
      h("h2", id),
      h("ul", { "aria-label": `Free stock at ${id}` }, Object.values(region.products).map(shelf)),
    ),
    h(
      ".trucks",
      trucks.map((each) => truckCard(view, each)),
    ),
  );
}

function truckCard(view, truck) {
  const { region, plan, picked } = view;
  const [orders, loaded] = [plan.ordersOn(truck), Object.values(region.trucks).flatMap(plan.ordersOn)];
  const free = truck.places - orders.length;
  const onBoard = (order) => {
    const drafted = region.bookings[order.order_id] !== truck.truck_id && "drafted";
    return pallet(region, order, truck, { class: drafted, ...picker(view, order, loaded) });
  };
  const stop = ([zone, day]) =>
    h("span", { class: zone === picked?.zone && "wanted" }, h("span.zone", zone), ` day ${day}`);
  return h(
    ".truck",
    { role: "group", "aria-label": truck.truck_id, class: [truck.withdrawn && "withdrawn", orders.length && "used"] },
    h(".row.stops", h("strong", truck.truck_id), Object.entries(truck.arrival_days).map(stop)),
    h(
      ".rig",
      h(
        ".trailer",
        { style: { "--places": truck.places } },
        orders.map(onBoard),
        Array.from({ length: free }, () => h("span.place")),
      ),
      h(".cab"),
    ),
    h(
      ".row.apart.foot",
      h("small", truck.withdrawn ? badge("withdrawn", "bad") : `${free} free, ${dollars(truck.fee)} fee`),
      picked && !truck.withdrawn
        ? offer(view, truck)
        : orders.length > 0 && h("small.figure", dollars(plan.costOf(truck))),
    ),
  );
}

/** What the picked order would cost on this truck, or why it cannot go there. */
function offer({ region, plan, picked, place, call }, truck) {
  const obstacle = plan.obstacle(picked, truck);
  if (obstacle) return h("small", obstacle);
  const cost = dollars(orderCost(region, picked, truck));
  if (plan.truckOf(picked) === truck) return h("small", `${cost} here`);
  const price = plan.ordersOn(truck).length ? cost : `${cost} + fee`;
  if (!call) return h("small", `Would cost ${price}`);
  const named = { class: "load", "aria-label": `Load for ${price} on ${truck.truck_id}` };
  return button(`Load for ${price}`, () => place(truck.truck_id), named);
}
