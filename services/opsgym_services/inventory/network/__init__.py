"""The inventory service's tool for a supply network: every stock movement of one round."""

from opsgym_services.inventory.network import orders
from opsgym_services.inventory.network.depot import Depot
from opsgym_services.inventory.network.instructions import CentralAction, WarehouseAction
from opsgym_services.inventory.network.market import Market
from opsgym_services.inventory.network.records import CATALOGUE, FRESH_ROUNDS, SPOILED_PERCENT, Network, Outcome, Signal
from opsgym_services.inventory.network.round_state import RoundState
from opsgym_services.tool import Hidden, tool

_IDLE = WarehouseAction()


@tool("inventory", quick=True)
def run_round(*, network: Hidden[Network], center: CentralAction, warehouses: dict[str, WarehouseAction]) -> Outcome:
    work = RoundState(network)
    # The network's order, not the caller's, so that the order of a JSON object's keys decides nothing.
    actions = {name: warehouses.get(name, _IDLE) for name in work.drivers}
    market = Market(work)
    market.hear_warehouses(actions)
    for name, action in actions.items():
        orders.decide(work, name, action)
    Depot(work).run(center)
    market.hear_center(center)
    for name, action in actions.items():
        orders.deliver(work, name, action)
    orders.expire(work)
    _keep_overnight(work)
    after = network.replace(
        round=work.round + 1,
        lots=(*(lot for shelf in work.shelves.values() for lot in shelf), *work.in_transit),
        orders=tuple(work.orders.values()),
        signals=_open_signals(work),
        proposals=tuple(work.proposals.values()),
    )
    return Outcome.model_construct(network=after, movements=tuple(work.movements), refusals=tuple(work.refusals))


def _keep_overnight(work: RoundState) -> None:
    for (site, sku), shelf in work.shelves.items():
        work.note("held", site, sku, work.on_hand(site, sku))
        if CATALOGUE[sku].spoils:
            stale = sum(lot.units for lot in shelf if work.round - lot.born >= FRESH_ROUNDS)
            spoiled = -(-stale * SPOILED_PERCENT // 100)  # rounded up, or a single unit would keep for ever
            work.take(site, sku, spoiled)
            work.note("spoiled", site, sku, spoiled)


def _open_signals(work: RoundState) -> tuple[Signal, ...]:
    """Those that the center can act on next round, with each offer cut to what its warehouse still holds."""
    signals = (
        signal._replace(units=min(signal.units, work.on_hand(signal.warehouse, signal.sku)))
        if signal.kind == "offer"
        else signal
        for signal in work.signals.values()
        if signal.until > work.round
    )
    return tuple(signal for signal in signals if signal.units)
