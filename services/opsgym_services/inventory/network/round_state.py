"""A working copy of the network for the length of one round."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import TypeVar

from opsgym_services.inventory.network.records import Kind, Lot, Movement, Network, Proposal, Signal
from opsgym_services.tool import ToolError

T = TypeVar("T")


class RoundState:
    def __init__(self, network: Network) -> None:
        self.network = network
        self.round = network.round
        self.limits = network.limits
        self.drivers = dict(network.warehouses)
        self.shelves: dict[tuple[str, str], list[Lot]] = defaultdict(list)
        self.in_transit: list[Lot] = []
        for lot in network.lots:
            (self.shelves[lot.site, lot.sku] if lot.ready <= self.round else self.in_transit).append(lot)
        self.orders = {order.id: order for order in network.orders}
        self.signals = self.signals_at_start()
        self.proposals: dict[str, Proposal] = {}
        self.movements: list[Movement] = []
        self.refusals: list[tuple[str, str]] = []

    def signals_at_start(self) -> dict[str, Signal]:
        """The signals as the center saw them, before this round's offers and requests."""
        return {signal.id: signal for signal in self.network.signals}

    def apply_each(self, party: str, field: str, entries: Iterable[T], apply: Callable[[T], None]) -> None:
        """Apply the entries in order. A refused entry changes nothing, and the later ones still apply."""
        for number, entry in enumerate(entries, 1):
            try:
                apply(entry)
            except ToolError as refusal:
                self.refusals.append((party, f"{field} entry {number}: {refusal}"))

    def record(self, kind: Kind, site: str, sku: str, units: int, price: float = 0, seller: str = "") -> None:
        if units > 0:
            self.movements.append(Movement(kind, site, sku, units, price, seller))

    def on_hand(self, site: str, sku: str) -> int:
        return sum(lot.units for lot in self.shelves[site, sku])

    def take(self, site: str, sku: str, units: int) -> list[Lot]:
        """Remove units that are on hand, oldest first."""
        shelf, taken = self.shelves[site, sku], []
        shelf.sort(key=lambda lot: (lot.born, lot.owed))
        while units:
            lot = shelf.pop(0)
            if lot.units > units:
                shelf.insert(0, lot._replace(units=lot.units - units))
                lot = lot._replace(units=units)
            taken.append(lot)
            units -= lot.units
        return taken

    def sell(self, warehouse: str, sku: str, units: int) -> list[Lot]:
        """Take units that a warehouse has found a buyer for, which is when consigned ones are invoiced."""
        lots = self.take(warehouse, sku, units)
        for lot in lots:
            if lot.owed:
                self.record("invoiced", warehouse, sku, lot.units, lot.owed)
        return lots

    def require_warehouse(self, name: str) -> None:
        if name not in self.drivers:
            raise ToolError(f"there is no warehouse {quoted(name)}.")


def quoted(text: str) -> str:
    return repr(text[:40])
