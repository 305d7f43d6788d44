"""The inventory service's tool for a supply network: every stock movement of one round."""

from opsgym_services.inventory.network import orders
from opsgym_services.inventory.network.depot import Depot
from opsgym_services.inventory.network.instructions import CentralAction, WarehouseAction
from opsgym_services.inventory.network.market import Market
from opsgym_services.inventory.network.records import (
    CATALOGUE,
    FRESH_ROUNDS,
    SPOILED_PERCENT,
    Network,
    RoundResult,
    Signal,
)
from opsgym_services.inventory.network.round_state import RoundState
from opsgym_services.tool import Hidden, tool

_IDLE = WarehouseAction()


@tool("inventory", quick=True)
def run_round(
    *, network: Hidden[Network], center: CentralAction, warehouses: dict[str, WarehouseAction]
) -> RoundResult:
    state = RoundState(network)
    # Warehouses act in the network's order, so that the order of a JSON object's keys has no effect.
    actions = {name: warehouses.get(name, _IDLE) for name in state.drivers}
    market = Market(state)
    market.apply_warehouse_actions(actions)
    for name, action in actions.items():
        orders.decide(state, name, action)
    Depot(state).run(center)
    market.apply_center_action(center)
    for name, action in actions.items():
        orders.deliver(state, name, action)
    orders.expire(state)
    _hold_and_spoil(state)
    after = network.replace(
        round=state.round + 1,
        lots=(*(lot for shelf in state.shelves.values() for lot in shelf), *state.in_transit),
        orders=tuple(state.orders.values()),
        signals=_open_signals(state),
        proposals=tuple(state.proposals.values()),
    )
    return RoundResult.model_construct(network=after, movements=tuple(state.movements), refusals=tuple(state.refusals))


def _hold_and_spoil(state: RoundState) -> None:
    for (site, sku), shelf in state.shelves.items():
        state.record("held", site, sku, state.on_hand(site, sku))
        if CATALOGUE[sku].spoils:
            stale = sum(lot.units for lot in shelf if state.round - lot.born >= FRESH_ROUNDS)
            spoiled = -(-stale * SPOILED_PERCENT // 100)  # rounded up, or a single unit would keep for ever
            state.take(site, sku, spoiled)
            state.record("spoiled", site, sku, spoiled)


def _open_signals(state: RoundState) -> tuple[Signal, ...]:
    """The signals that the center can act on next round, with each offer cut to what its warehouse still holds."""
    signals = (
        signal._replace(units=min(signal.units, state.on_hand(signal.warehouse, signal.sku)))
        if signal.kind == "offer"
        else signal
        for signal in state.signals.values()
        if signal.until > state.round
    )
    return tuple(signal for signal in signals if signal.units)
