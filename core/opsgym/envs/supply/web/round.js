// The form for one round: what each party knows, beside what it can order.

import {
  badge,
  count,
  facts,
  form,
  h,
  number,
  schemaForm,
  select,
  signed,
  submit,
  sum,
  title,
  words,
} from "../../static/view-kit.js";

export function roundForm({ center, warehouses }, schema, act) {
  const depot = center && centerPart(center, schema);
  const sites = Object.values(warehouses ?? {}).map((view) => warehousePart(view, schema));
  const action = () => ({
    central_action: depot?.read(),
    warehouse_actions: warehouses && Object.fromEntries(sites.map((each) => [each.name, each.read()])),
  });
  const parties = h(
    ".parties",
    depot?.node,
    sites.map((each) => each.node),
  );
  return form("stack", () => act(action()), parties, h("", submit("Play the round")));
}

const lines = (entries, line) => entries.length > 0 && entries.map((each) => h("", line(each)));
const goods = ({ units, sku }) => `${units} ${words(sku)}`;
const proposal = (each) => `${each.seller} sells ${each.buyer} ${goods(each)} at ${number(each.price)}`;
const party = (name, ...content) => h("fieldset.party", h("legend", name), content);

/** Each round starts with an empty form, so a draft's keys hold the round. */
const keyOf = ({ round, name }) => `${round}.${name}`;

function ownFacts({ round, last_reward, total_reward, skipped, milk }) {
  const last = signed(sum(Object.values(last_reward)));
  return [
    ["Reward", round > 1 && `${last} last round, ${signed(total_reward)} in all`],
    ["Skipped", lines(skipped, (note) => note)],
    ["Milk", lines(milk, (lot) => `${lot.units} fresh through round ${lot.fresh_through}`)],
  ];
}

/** A row of facts for each kind of signal, or for each warehouse's. */
function signalsBy(signals, label) {
  const priced = (each) => `${goods(each)} at ${number(each.price)}`;
  return Object.entries(Object.groupBy(signals, label)).map(([name, own]) => [title(name), own.map(priced).join(", ")]);
}

function centerPart(view, root) {
  const { trucks, ship_cap, buy_cap, lead_time, transfer_cap } = view.limits;
  const names = Object.keys(view.warehouses);
  const signals = (kind) => view.signals.filter((each) => each.kind === kind).map((each) => each.signal_id);
  const choices = {
    from_warehouse: names,
    to_warehouse: names,
    offer_signal_id: signals("offer"),
    request_signal_id: signals("request"),
  };
  const lists = schemaForm(root.$defs.CentralAction, { root, choices, key: keyOf(view) });
  const known = facts(
    ["Limits", `buy ${buy_cap}, ship ${ship_cap} on ${count(trucks, "truck")}, transfer ${transfer_cap}`],
    ["Lead time", count(lead_time, "round")],
    ["Inbound", lines(view.inbound, (lot) => `${goods(lot)} in round ${lot.arrives}`)],
    ...signalsBy(view.signals, (each) => `${each.warehouse} ${each.kind}s`),
    ["Proposals", lines(view.proposals, proposal)],
    ...ownFacts(view),
  );
  return { node: h(".wide", party("center", known, lists.node)), read: lists.read };
}

function warehousePart(view, root) {
  const {
    order_decisions: _orders,
    transfer_responses: _responses,
    ...properties
  } = root.$defs.WarehouseAction.properties;
  const lists = schemaForm({ properties }, { root, key: keyOf(view) });
  const order = (each) => `${goods(each)}, due in round ${each.due}`;
  const orders = decisions(
    view.orders.filter((each) => !each.accepted),
    "order_id",
    order,
    keyOf(view),
  );
  const responses = decisions(view.proposals, "proposal_id", proposal, keyOf(view));
  const accepted = view.orders.filter((each) => each.accepted);
  const node = party(
    view.name,
    facts(
      ["Drivers", view.drivers],
      ["Consigned", lines(Object.entries(view.consigned), ([sku, units]) => goods({ sku, units }))],
      ...signalsBy(view.signals, (each) => `${each.kind}s`),
      ...ownFacts(view),
    ),
    accepted.map((each) => h(".decision", h("span", order(each)), badge("accepted", "good"))),
    orders.node,
    responses.node,
    lists.node,
  );
  const read = () => ({ order_decisions: orders.read(), transfer_responses: responses.read(), ...lists.read() });
  return { name: view.name, node, read };
}

function decisions(entries, id, describe, key) {
  const boxes = entries.map((each) =>
    select(
      null,
      [
        ["", "Wait"],
        ["accept", "Accept"],
        ["reject", "Reject"],
      ],
      "",
      { "data-key": `${key}.${each[id]}` },
    ),
  );
  const all = () => entries.map((each, index) => ({ [id]: each[id], decision: boxes[index].value }));
  return {
    node: entries.map((each, index) => h("label.decision", h("span", describe(each)), boxes[index])),
    read: () => all().filter((each) => each.decision),
  };
}
