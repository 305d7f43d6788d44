"""Trade between warehouses. Stock moves only if both agree: by an offer and a request, or by two acceptances."""

from collections.abc import Mapping
from functools import partial
from typing import Literal

from opsgym_services.inventory.network.instructions import (
    CentralAction,
    Match,
    Offer,
    Request,
    TransferProposal,
    TransferResponse,
    WarehouseAction,
)
from opsgym_services.inventory.network.records import CENTER, LARGEST_SIGNAL, SIGNAL_ROUNDS, Proposal, Signal
from opsgym_services.inventory.network.round_state import (
    RoundState,
    accepts,
    quoted,
    require_price,
    require_product,
    require_units,
)
from opsgym_services.tool import ToolError


class Market:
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

    def _answer(self, name: str, entry: TransferResponse) -> None:
        proposal = self._asked.get(entry.proposal_id)
        if not proposal or name not in (proposal.seller, proposal.buyer) or (proposal.id, name) in self._answers:
            raise ToolError(f"no proposal {quoted(entry.proposal_id)} awaits your answer.")
        self._answers[proposal.id, name] = accepts(entry.decision)

    def _post(self, name: str, entry: Offer | Request) -> None:
        product, until = require_product(entry.sku), self._state.round + SIGNAL_ROUNDS
        if isinstance(entry, Offer):
            require_units(entry.units, self._state.on_hand(name, entry.sku), "you hold", least=0)
            signal = Signal(name, "offer", entry.sku, entry.units, require_price(product, entry.ask_price), until)
        else:
            require_units(entry.units, LARGEST_SIGNAL, "a request may be for", least=0)
            signal = Signal(name, "request", entry.sku, entry.units, require_price(product, entry.max_price), until)
        self._state.signals[signal.id] = signal

    def _match(self, entry: Match) -> None:
        require_units(entry.units, self._may_match, "what is left of the transfer cap")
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

    def _propose(self, entry: TransferProposal) -> None:
        self._state.require_warehouse(entry.from_warehouse)
        self._state.require_warehouse(entry.to_warehouse)
        price = require_price(require_product(entry.sku), entry.compensation)
        proposal = Proposal(entry.from_warehouse, entry.to_warehouse, entry.sku, entry.units, price)
        require_units(entry.units, self._may_propose, "what is left of the transfer cap")
        if proposal.seller == proposal.buyer:
            raise ToolError("a warehouse cannot trade with itself.")
        if proposal.id in self._state.proposals:
            raise ToolError("it repeats an earlier proposal.")
        self._may_propose -= entry.units
        self._state.proposals[proposal.id] = proposal

    def _transfer(self, kind: Literal["matched", "proposed"], deal: Proposal) -> None:
        state, (seller, buyer, sku, units, price) = self._state, deal
        units = min(units, state.on_hand(seller, sku), self._may_move)
        self._may_move -= units
        # Consigned units earn the center no brokerage, or it would gain by shipping through another warehouse.
        consigned = sum(lot.units for lot in state.shelves[seller, sku] if lot.owed)
        state.shelves[buyer, sku] += [lot._replace(site=buyer, owed=0) for lot in state.sell(seller, sku, units)]
        state.record(kind, buyer, sku, units, price, seller)
        state.record("brokered", buyer, sku, units - consigned)


def _deal(signals: Mapping[str, Signal], entry: Match) -> Proposal:
    offer, request = signals.get(entry.offer_signal_id), signals.get(entry.request_signal_id)
    if offer is None or offer.kind != "offer":
        raise ToolError(f"there is no open offer {quoted(entry.offer_signal_id)}.")
    if request is None or request.kind != "request":
        raise ToolError(f"there is no open request {quoted(entry.request_signal_id)}.")
    if offer.warehouse == request.warehouse:
        raise ToolError("a warehouse cannot trade with itself.")
    if offer.sku != request.sku:
        raise ToolError("the offer and the request are for different SKUs.")
    require_units(entry.units, min(offer.units, request.units), "both signals allow")
    price = offer.price if entry.compensation is None else entry.compensation
    if not offer.price <= price <= request.price:
        raise ToolError(
            f"the price must be at least the ask ({offer.price:g}) and at most the bid ({request.price:g})."
        )
    return Proposal(offer.warehouse, request.warehouse, offer.sku, entry.units, price)
