// What the calls so far have revealed. An observation holds only the last answer, so these are the agent's own notes.

const CHANGES_THE_PLAN = [
  "cancel_order",
  "hold_order",
  "release_order",
  "change_address",
  "change_due_day",
  "change_item",
  "send_replacement",
];
const MESSAGES = ["ask", "offer", "confirm"];

/** The environment reads ids as loosely as this. */
const idOf = (given) => String(given).trim().replace(/^#/, "").toUpperCase();

function update(records, id, fields) {
  records[id] = { ...records[id], ...fields };
}

/** A record that a write may or may not have changed is `unsure` until it is read again. */
export function notesAt({ first_observation: first, steps }, step) {
  const notes = {
    tickets: {},
    orders: {},
    customers: {},
    products: {},
    orderLists: {},
    regions: {},
    news: [],
    pages: 1,
  };
  if (first.ticket) update(notes.tickets, first.ticket.ticket_id, { ...first.ticket, status: "open" });
  for (const { action, observation, info } of steps.slice(0, step)) {
    if (!info.valid) continue;
    const { tool, message, result } = observation;
    if (result?.error) noteTimeout(notes, tool, action.parameters);
    else noteAnswer(notes, tool, action.parameters ?? {}, result, message);
    for (const news of result?.news ?? []) noteNews(notes, news);
  }
  return notes;
}

function noteAnswer(notes, tool, given, result, message) {
  if (given.ticket_id || tool === "list_tickets") noteTickets(notes, tool, given, result);
  else if (result?.loads) notePlan(notes, tool, given, result);
  else if (tool === "get_customer") notes.customers[result.customer_id] = result;
  else if (tool === "get_product") notes.products[result.name] = result;
  else if (tool === "get_order") notes.orders[result.order_id] = result;
  else if (tool === "list_orders") noteOrderList(notes, idOf(given.customer_id), result);
  else if (result && given.order_id) {
    const order_id = idOf(given.order_id);
    update(notes.orders, order_id, { order_id, ...result });
    if (CHANGES_THE_PLAN.includes(tool)) markStale(notes, order_id, message);
  }
}

function noteOrderList({ orderLists }, customer, { rows, pages }) {
  const listed = Object.fromEntries(rows.map((row) => [row.order_id, row]));
  orderLists[customer] = { pages, rows: { ...orderLists[customer]?.rows, ...listed } };
}

function noteTickets(notes, tool, given, result) {
  const { tickets } = notes;
  if (tool === "list_tickets") {
    for (const row of result.rows) update(tickets, row.ticket_id, { ...row, unsure: false });
    if (!given.status) notes.pages = result.pages;
    return;
  }
  const ticket_id = idOf(given.ticket_id);
  if (tool === "get_ticket") tickets[ticket_id] = { ...result, status: result.outcome ?? "open" };
  else if (result?.customer) {
    const said = MESSAGES.includes(tool) ? [tool, given.fact, given.option] : ["decline under clause", given.clause];
    const exchange = { agent: said.filter(Boolean).join(" "), customer: result.customer };
    for (const named of result.customer.match(/TKT-\d+/g) ?? [])
      tickets[named] ??= { ticket_id: named, status: "open" };
    const reopened = tool === "close_ticket" && { status: "open", clause: null };
    update(tickets, ticket_id, {
      ticket_id,
      ...reopened,
      exchanges: [...(tickets[ticket_id]?.exchanges ?? []), exchange],
    });
  } else if (tool === "close_ticket") {
    const status = given.outcome.trim().toLowerCase();
    const clause = ["declined", "escalated"].includes(status) ? given.clause : null;
    update(tickets, ticket_id, { ticket_id, status, clause, note: given.note, unsure: false });
  }
}

function notePlan({ regions }, tool, given, { region_id, region: viewed, loads, unbooked, refused }) {
  const region = viewed ?? regions[region_id];
  if (!region) return;
  const booked = loads.flatMap(({ truck_id, order_ids }) => order_ids.map((id) => [id, truck_id]));
  const isKnown = (id) => Object.hasOwn(region.orders, id);
  const unknown = [...booked.map(([id]) => id), ...unbooked].some((id) => !isKnown(id));
  const stock = structuredClone(region.stock);
  if (tool === "correct_stock") stock[idOf(given.warehouse_id)][idOf(given.product_id)] = Number(given.units);
  const bookings = Object.fromEntries(booked.filter(([id]) => isKnown(id)));
  regions[region_id] = { ...region, stock, bookings, refused, stale: region.stale || unknown };
}

function noteTimeout(notes, tool, { ticket_id, order_id, region_id }) {
  if (tool === "close_ticket") update(notes.tickets, idOf(ticket_id), { ticket_id: idOf(ticket_id), unsure: true });
  else if (tool === "correct_stock") markStale(notes, null, ` in ${region_id.trim().toLowerCase()}.`);
  else {
    update(notes.orders, idOf(order_id), { order_id: idOf(order_id), unsure: true });
    // The answer does not say which region a replacement would join.
    if (tool === "send_replacement") for (const id in notes.regions) update(notes.regions, id, { stale: true });
    else if (CHANGES_THE_PLAN.includes(tool)) markStale(notes, idOf(order_id), "");
  }
}

/** Marks the region that has the order, or that the message names. */
function markStale({ regions }, orderId, message) {
  for (const [id, { orders }] of Object.entries(regions)) {
    if (Object.hasOwn(orders, orderId) || message.includes(` in ${id}.`)) update(regions, id, { stale: true });
  }
}

function noteNews({ regions, news }, text) {
  news.push(text);
  const [, id, withdrawn] = text.match(/^News from (\w+): (?:(\w+) is withdrawn)?/);
  if (!regions[id]) return;
  if (!withdrawn) return update(regions, id, { stale: true });
  const trucks = { ...regions[id].trucks };
  update(trucks, withdrawn, { withdrawn: true });
  const bookings = Object.entries(regions[id].bookings).filter(([, truck]) => truck !== withdrawn);
  update(regions, id, { trucks, bookings: Object.fromEntries(bookings) });
}
