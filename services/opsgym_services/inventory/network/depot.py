"""The depot's part of a round: purchases, liquidations and shipments."""

from opsgym_services.inventory.network.instructions import CentralAction, Liquidation, Procurement, Replenishment
from opsgym_services.inventory.network.records import CENTER, Lot
from opsgym_services.inventory.network.round_state import RoundState, require_price, require_product, require_units
from opsgym_services.tool import ToolError


class Depot:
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

    def _buy(self, entry: Procurement) -> None:
        state, product = self._state, require_product(entry.sku)
        require_units(entry.units, self._may_buy, "what is left of the buy cap")
        if entry.max_unit_cost is not None and entry.max_unit_cost < product.cost:
            raise ToolError(f"the supplier charges {product.cost}.")
        self._may_buy -= entry.units
        arrives = state.round + state.limits.lead_time
        state.in_transit.append(Lot(CENTER, entry.sku, entry.units, born=arrives, ready=arrives))
        state.record("bought", CENTER, entry.sku, entry.units)

    def _liquidate(self, entry: Liquidation) -> None:
        require_product(entry.sku)
        require_units(entry.units, self._state.on_hand(CENTER, entry.sku), "the depot holds")
        self._state.take(CENTER, entry.sku, entry.units)
        self._state.record("liquidated", CENTER, entry.sku, entry.units)

    def _ship(self, entry: Replenishment) -> None:
        state, site, sku = self._state, entry.to_warehouse, entry.sku
        state.require_warehouse(site)
        product = require_product(sku)
        price = require_price(product, entry.unit_price)
        require_units(entry.units, state.on_hand(CENTER, sku), "the depot holds")
        require_units(entry.units, self._may_ship, "what is left of the ship cap")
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
