// The arithmetic of a plan, by the stated rules. A player drafts with it at no cost, as a model does in its reasoning.

export function goodsOf(region, order) {
  const kinds = Object.keys(order.lines).map((id) => region.products[id].goods);
  return [...new Set(kinds)].filter((kind) => kind !== "general");
}

export function daysLate(region, order, truck) {
  return Math.max(0, (truck ? truck.arrival_days[order.zone] : region.unbooked_day) - order.due_day);
}

/** Its lateness and handling on a truck, or its lateness on none. */
export function orderCost(region, order, truck) {
  return daysLate(region, order, truck) * order.late_cost + (order.handling[truck?.warehouse_id] ?? 0);
}

export class Plan {
  /** `changes` maps orders to a truck, or to null for none. An order that no longer fits is left unbooked. */
  constructor(region, changes = {}, bookings = region.bookings) {
    this.region = region;
    this.bookings = {};
    const kept = Object.entries(bookings).filter(([id]) => !Object.hasOwn(changes, id));
    for (const [id, truckId] of [...kept, ...Object.entries(changes)]) {
      const [order, truck] = [region.orders[id], region.trucks[truckId]];
      if (order && truck && !this.obstacle(order, truck)) this.bookings[id] = truckId;
    }
  }

  truckOf = (order) => this.region.trucks[this.bookings[order.order_id]];
  ordersOn = (truck) => this.#booked().filter((order) => this.truckOf(order) === truck);
  unbooked = () => Object.values(this.region.orders).filter((order) => order.status === "open" && !this.truckOf(order));
  #booked = () => Object.keys(this.bookings).map((id) => this.region.orders[id]);

  freeStock(warehouse, product, except) {
    const taking = this.#booked().filter((each) => each !== except && this.truckOf(each).warehouse_id === warehouse);
    return taking.reduce((left, { lines }) => left - (lines[product] ?? 0), this.region.stock[warehouse][product]);
  }

  /** Why the order cannot move to this truck, or null if it can. */
  obstacle(order, truck) {
    const { region } = this;
    const others = this.ordersOn(truck).filter((each) => each !== order);
    if (order.status !== "open") return `The order is ${order.status}`;
    if (truck.withdrawn) return "Withdrawn";
    if (!(order.zone in truck.arrival_days)) return `Does not serve zone ${order.zone}`;
    if (others.length >= truck.places) return "No free place";
    for (const [product, units] of Object.entries(order.lines)) {
      if (units > this.freeStock(truck.warehouse_id, product, order))
        return `Short of ${region.products[product].name}`;
    }
    const goods = new Set([order, ...others].flatMap((each) => goodsOf(region, each)));
    return goods.size > 1 ? "Food would meet chemicals" : null;
  }

  /** With no truck, the cost of the unbooked orders. */
  costOf(truck) {
    const orders = truck ? this.ordersOn(truck) : this.unbooked();
    const fee = truck && orders.length ? truck.fee : 0;
    return orders.reduce((total, order) => total + orderCost(this.region, order, truck), fee);
  }

  cost = () => Object.values(this.region.trucks).reduce((total, truck) => total + this.costOf(truck), this.costOf());

  /** The orders that this plan has elsewhere than the region's bookings do. */
  changed() {
    return Object.keys(this.region.orders).filter((id) => this.bookings[id] !== this.region.bookings[id]);
  }

  /** The calls that make it the region's bookings. Orders come off first, to free their places and stock. */
  calls() {
    const { region_id } = this.region;
    const { off, ...moves } = Object.groupBy(this.changed(), (id) => this.bookings[id] ?? "off");
    const loads = Object.entries(moves).map(([truck_id, order_ids]) => ({ truck_id, order_ids }));
    return [
      off && ["unbook_orders", { region_id, order_ids: off }],
      loads.length > 0 && ["book_orders", { region_id, loads }],
    ].filter(Boolean);
  }
}
