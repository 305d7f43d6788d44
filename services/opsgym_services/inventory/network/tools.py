"""The tool that plays one round of a supply network: trade, the depot's work, deliveries and spoilage."""

from collections.abc import Mapping
from functools import partial
from typing import Literal

from opsgym_services.inventory.network import records
from opsgym_services.inventory.network.records import CATALOGUE, CENTER, CentralAction, WarehouseAction
from opsgym_services.inventory.network.round_state import RoundState, quoted
from opsgym_services.tool import Hidden, ToolError, tool

_IDLE = WarehouseAction()


@tool("inventory", quick=True)
def run_round(
    *, network: Hidden[records.Network], center: CentralAction, warehouses: dict[str, WarehouseAction]
) -> records.RoundResult:
    state = RoundState(network)
    # Warehouses act in the network's order, so that the order of a JSON object's keys has no effect.
    actions = {name: warehouses.get(name, _IDLE) for name in state.drivers}
    market = Market(state)
    market.apply_warehouse_actions(actions)
    for name, action in actions.items():
        _decide_orders(state, name, action)
    Depot(state).run(center)
    market.apply_center_action(center)
    for name, action in actions.items():
        _deliver_orders(state, name, action)
    _expire_orders(state)
    _hold_and_spoil(state)
    after = network.replace(
        round=state.round + 1,
        lots=(*(lot for shelf in state.shelves.values() for lot in shelf), *state.in_transit),
        orders=tuple(state.orders.values()),
        signals=_open_signals(state),
        proposals=tuple(state.proposals.values()),
    )
    return records.RoundResult.model_construct(
        network=after, movements=tuple(state.movements), refusals=tuple(state.refusals)
    )


def _hold_and_spoil(state: RoundState) -> None:
    for (site, sku), shelf in state.shelves.items():
        state.record("held", site, sku, state.on_hand(site, sku))
        if CATALOGUE[sku].spoils:
            stale = sum(lot.units for lot in shelf if state.round - lot.born >= records.FRESH_ROUNDS)
            spoiled = -(-stale * records.SPOILED_PERCENT // 100)  # rounded up, or a single unit would keep for ever
            state.take(site, sku, spoiled)
            state.record("spoiled", site, sku, spoiled)


def _open_signals(state: RoundState) -> tuple[records.Signal, ...]:
    """The signals that the center can act on next round, with each offer cut to what its warehouse still holds."""
    signals = (
        signal._replace(units=min(signal.units, state.on_hand(signal.warehouse, signal.sku)))
        if signal.kind == "offer"
        else signal
        for signal in state.signals.values()
        if signal.until > state.round
    )
    return tuple(signal for signal in signals if signal.units)


def _decide_orders(state: RoundState, name: str, action: WarehouseAction) -> None:
    def apply(entry: records.OrderDecision) -> None:
        order = state.orders.get(entry.order_id)
        if order is None or order.warehouse != name:
            raise ToolError(f"you have no open order {quoted(entry.order_id)}.")
        if order.accepted:
            raise ToolError(f"{order.id} is already accepted.")
        if _accepts(entry.decision):
            state.orders[order.id] = order._replace(accepted=True)
        else:
            del state.orders[order.id]
            state.record("rejected", name, order.sku, order.units)

    state.apply_each(name, "order_decisions", action.order_decisions, apply)


def _deliver_orders(state: RoundState, name: str, action: WarehouseAction) -> None:
    """Each driver takes one whole order. An order that the stock cannot cover is passed over."""
    priorities = dict.fromkeys(CATALOGUE, 0)

    def rank(entry: records.Priority) -> None:
        _require_product(entry.sku)
        priorities[entry.sku] = entry.priority

    state.apply_each(name, "local_priority", action.local_priority, rank)
    queue = [order for order in state.orders.values() if order.accepted and order.warehouse == name]
    queue.sort(key=lambda order: (-priorities[order.sku], order.due, -order.units * CATALOGUE[order.sku].value))
    drivers = state.drivers[name]
    for order in queue:
        if drivers and state.on_hand(name, order.sku) >= order.units:
            drivers -= 1
            del state.orders[order.id]
            state.sell(name, order.sku, order.units)
            state.record("delivered", name, order.sku, order.units)


def _expire_orders(state: RoundState) -> None:
    for order in [order for order in state.orders.values() if order.due <= state.round]:
        del state.orders[order.id]
        state.record("missed" if order.accepted else "ignored", order.warehouse, order.sku, order.units)


class Depot:
    """The center's purchases, liquidations and shipments."""

    def __init__(self, state: RoundState) -> None:
        self._state = state
        self._may_buy = state.limits.buy_cap
        self._may_ship = state.limits.ship_cap
        self._seen = state.signals_at_start()
        self._destinations: set[str] = set()

    def run(self, action: CentralAction) -> None:
        self._state.apply_each(CENTER, "central_procurements", action.central_procurements, self._buy)
        self._state.apply_each(CENTER, "central_liquidations", action.central_liquidations, self._liquidate)
        self._state.apply_each(CENTER, "central_replenishments", action.central_replenishments, self._ship)

    def _buy(self, entry: records.Procurement) -> None:
        state, product = self._state, _require_product(entry.sku)
        _require_units(entry.units, self._may_buy, "what is left of the buy cap")
        if entry.max_unit_cost is not None and entry.max_unit_cost < product.cost:
            raise ToolError(f"the supplier charges {product.cost}.")
        self._may_buy -= entry.units
        arrives = state.round + state.limits.lead_time
        state.in_transit.append(records.Lot(CENTER, entry.sku, entry.units, born=arrives, ready=arrives))
        state.record("bought", CENTER, entry.sku, entry.units)

    def _liquidate(self, entry: records.Liquidation) -> None:
        _require_product(entry.sku)
        _require_units(entry.units, self._state.on_hand(CENTER, entry.sku), "the depot holds")
        self._state.take(CENTER, entry.sku, entry.units)
        self._state.record("liquidated", CENTER, entry.sku, entry.units)

    def _ship(self, entry: records.Replenishment) -> None:
        state, site, sku = self._state, entry.to_warehouse, entry.sku
        state.require_warehouse(site)
        product = _require_product(sku)
        price = _require_price(product, entry.unit_price)
        _require_units(entry.units, state.on_hand(CENTER, sku), "the depot holds")
        _require_units(entry.units, self._may_ship, "what is left of the ship cap")
        if state.round == state.network.rounds:
            raise ToolError("it would arrive after the last round.")
        if len(self._destinations | {site}) > state.limits.trucks:
            raise ToolError("every truck is already going to another warehouse.")
        self._may_ship -= entry.units
        self._destinations.add(site)

        # Units that nobody asked for earn nothing until they sell, or the center would gain by dumping stock.
        sold = self._fill_request(f"{site}:request:{sku}", entry.units, price)
        for units, owed in ((sold, 0), (entry.units - sold, min(price, product.fair_price))):
            lots = state.take(CENTER, sku, units)
            state.in_transit += [lot._replace(site=site, ready=state.round + 1, owed=owed) for lot in lots]
        state.record("shipped", site, sku, entry.units)
        state.record("invoiced", site, sku, sold, price)

    def _fill_request(self, signal_id: str, units: int, price: float) -> int:
        """The units that fill a request. One that the center saw still counts if it was withdrawn this round."""
        filled = 0
        for signals in (self._seen, self._state.signals):
            if (request := signals.get(signal_id)) and price <= request.price:
                filled = max(filled, min(units, request.units))
                signals[signal_id] = request._replace(units=max(0, request.units - units))
        return filled


class Market:
    """Trade between warehouses. Stock moves only if both agree: by an offer and a request, or by two acceptances."""

    def __init__(self, state: RoundState) -> None:
        self._state = state
        self._may_move = self._may_match = self._may_propose = state.limits.transfer_cap
        self._seen = state.signals_at_start()
        self._asked = {proposal.id: proposal for proposal in state.network.proposals}
        self._answers: dict[tuple[str, str], bool] = {}

    def apply_warehouse_actions(self, actions: Mapping[str, WarehouseAction]) -> None:
        for name, action in actions.items():
            self._state.apply_each(name, "transfer_responses", action.transfer_responses, partial(self._answer, name))
        for deal in self._asked.values():
            if self._answers.get((deal.id, deal.seller)) and self._answers.get((deal.id, deal.buyer)):
                self._transfer("proposed", deal)
        for name, action in actions.items():
            self._state.apply_each(name, "inventory_offers", action.inventory_offers, partial(self._post, name))
            self._state.apply_each(name, "inventory_requests", action.inventory_requests, partial(self._post, name))

    def apply_center_action(self, action: CentralAction) -> None:
        self._state.apply_each(CENTER, "offer_matches", action.offer_matches, self._match)
        self._state.apply_each(
            CENTER, "inventory_transfer_proposals", action.inventory_transfer_proposals, self._propose
        )

    def _answer(self, name: str, entry: records.TransferResponse) -> None:
        proposal = self._asked.get(entry.proposal_id)
        if not proposal or name not in (proposal.seller, proposal.buyer) or (proposal.id, name) in self._answers:
            raise ToolError(f"no proposal {quoted(entry.proposal_id)} awaits your answer.")
        self._answers[proposal.id, name] = _accepts(entry.decision)

    def _post(self, name: str, entry: records.Offer | records.Request) -> None:
        product, until = _require_product(entry.sku), self._state.round + records.SIGNAL_ROUNDS
        if isinstance(entry, records.Offer):
            _require_units(entry.units, self._state.on_hand(name, entry.sku), "you hold", least=0)
            signal = records.Signal(
                name, "offer", entry.sku, entry.units, _require_price(product, entry.ask_price), until
            )
        else:
            _require_units(entry.units, records.LARGEST_SIGNAL, "a request may be for", least=0)
            signal = records.Signal(
                name, "request", entry.sku, entry.units, _require_price(product, entry.max_price), until
            )
        self._state.signals[signal.id] = signal

    def _match(self, entry: records.Match) -> None:
        _require_units(entry.units, self._may_match, "what is left of the transfer cap")
        signals, seen = self._state.signals, self._seen
        try:
            deal = _deal(signals, entry)
        except ToolError:
            if not seen.keys() >= {entry.offer_signal_id, entry.request_signal_id}:
                raise
            # A warehouse changed its signal after the center saw it. That is not the center's mistake, so the match is
            # accepted and moves only what both signals still allow.
            deal = _deal(seen, entry)
        offer, request = signals.pop(entry.offer_signal_id), signals.pop(entry.request_signal_id)
        seen.pop(offer.id, None)
        seen.pop(request.id, None)
        self._may_match -= entry.units
        if offer.price <= deal.price <= request.price:
            self._transfer("matched", deal._replace(units=min(deal.units, offer.units, request.units)))

    def _propose(self, entry: records.TransferProposal) -> None:
        self._state.require_warehouse(entry.from_warehouse)
        self._state.require_warehouse(entry.to_warehouse)
        price = _require_price(_require_product(entry.sku), entry.compensation)
        proposal = records.Proposal(entry.from_warehouse, entry.to_warehouse, entry.sku, entry.units, price)
        _require_units(entry.units, self._may_propose, "what is left of the transfer cap")
        if proposal.seller == proposal.buyer:
            raise ToolError("a warehouse cannot trade with itself.")
        if proposal.id in self._state.proposals:
            raise ToolError("it repeats an earlier proposal.")
        self._may_propose -= entry.units
        self._state.proposals[proposal.id] = proposal

    def _transfer(self, kind: Literal["matched", "proposed"], deal: records.Proposal) -> None:
        state, (seller, buyer, sku, units, price) = self._state, deal
        units = min(units, state.on_hand(seller, sku), self._may_move)
        self._may_move -= units
        # Consigned units earn the center no brokerage, or it would gain by shipping through another warehouse.
        consigned = sum(lot.units for lot in state.shelves[seller, sku] if lot.owed)
        state.shelves[buyer, sku] += [lot._replace(site=buyer, owed=0) for lot in state.sell(seller, sku, units)]
        state.record(kind, buyer, sku, units, price, seller)
        state.record("brokered", buyer, sku, units - consigned)


def _deal(signals: Mapping[str, records.Signal], entry: records.Match) -> records.Proposal:
    offer, request = signals.get(entry.offer_signal_id), signals.get(entry.request_signal_id)
    if offer is None or offer.kind != "offer":
        raise ToolError(f"there is no open offer {quoted(entry.offer_signal_id)}.")
    if request is None or request.kind != "request":
        raise ToolError(f"there is no open request {quoted(entry.request_signal_id)}.")
    if offer.warehouse == request.warehouse:
        raise ToolError("a warehouse cannot trade with itself.")
    if offer.sku != request.sku:
        raise ToolError("the offer and the request are for different SKUs.")
    _require_units(entry.units, min(offer.units, request.units), "both signals allow")
    price = offer.price if entry.compensation is None else entry.compensation
    if not offer.price <= price <= request.price:
        raise ToolError(
            f"the price must be at least the ask ({offer.price:g}) and at most the bid ({request.price:g})."
        )
    return records.Proposal(offer.warehouse, request.warehouse, offer.sku, entry.units, price)


def _require_product(sku: str) -> records.Product:
    if sku not in CATALOGUE:
        raise ToolError(f"there is no SKU {quoted(sku)}.")
    return CATALOGUE[sku]


def _require_units(units: int, most: int, limit: str, least: int = 1) -> None:
    if units < least:
        raise ToolError(f"units must be at least {least}.")
    if units > most:
        raise ToolError(f"{units} units is more than {limit} ({most}).")


def _require_price(product: records.Product, price: float | None) -> float:
    """The price, which is the fair one if none is named."""
    if price is None:
        return product.fair_price
    if not product.cost <= price <= product.top_price:
        raise ToolError(f"the price must be from {product.cost} to {product.top_price}.")
    return price


def _accepts(decision: str) -> bool:
    if decision not in ("accept", "reject"):
        raise ToolError("the decision must be accept or reject.")
    return decision == "accept"
