"""The records of a supply network. Rows are tuples, because a planner plays thousands of rounds a second."""

from typing import Annotated, Literal, NamedTuple, TypeVar

from pydantic import BeforeValidator, Field, StringConstraints, WithJsonSchema

from opsgym_services.records import Record

CENTER = "center"  # the site of the depot, and the party that runs it


class Product(NamedTuple):
    cost: int
    fair_price: int
    top_price: int
    value: int
    spoils: bool = False


CATALOGUE = {
    "fresh_milk": Product(4, 6, 8, 12, spoils=True),
    "rice_bag_5kg": Product(3, 5, 7, 10),
    "insulin_pack": Product(8, 12, 16, 22),
    "usb_c_charger": Product(9, 14, 18, 24),
}

FRESH_ROUNDS = 4
SPOILED_PERCENT = 35
SIGNAL_ROUNDS = 2
LARGEST_SIGNAL = 50


class Limits(NamedTuple):
    """What the network can do in one round."""

    trucks: int
    ship_cap: int
    buy_cap: int
    lead_time: int
    transfer_cap: int


class Site(NamedTuple):
    name: str
    drivers: int


class Lot(NamedTuple):
    site: str
    sku: str
    units: int
    born: int = 1  # the round in which it reached the network
    ready: int = 1  # the round from which it is at `site`
    owed: float = 0  # for each unit, to the center, if it is on consignment


class CustomerOrder(NamedTuple):
    id: str
    warehouse: str
    sku: str
    units: int
    placed: int
    due: int
    accepted: bool = False


class Signal(NamedTuple):
    warehouse: str
    kind: Literal["offer", "request"]
    sku: str
    units: int
    price: float
    until: int

    @property
    def id(self) -> str:
        return f"{self.warehouse}:{self.kind}:{self.sku}"


class Proposal(NamedTuple):
    seller: str
    buyer: str
    sku: str
    units: int
    price: float

    @property
    def id(self) -> str:
        return f"{self.seller}:{self.buyer}:{self.sku}"


class Network(Record):
    """The network as a round opens."""

    round: int = 1
    rounds: int
    limits: Limits
    warehouses: tuple[Site, ...]
    lots: tuple[Lot, ...]
    orders: tuple[CustomerOrder, ...] = ()
    signals: tuple[Signal, ...] = ()
    proposals: tuple[Proposal, ...] = ()

    def stock(self) -> dict[str, dict[str, int]]:
        """The units on hand, by site and SKU."""
        counts = {site: dict.fromkeys(CATALOGUE, 0) for site in (CENTER, *(each.name for each in self.warehouses))}
        for lot in self.lots:
            if lot.ready <= self.round:
                counts[lot.site][lot.sku] += lot.units
        return counts


Kind = Literal[
    "bought", "liquidated", "shipped", "invoiced", "matched", "proposed", "brokered",
    "delivered", "rejected", "missed", "ignored", "held", "spoiled",
]  # fmt: skip


class Movement(NamedTuple):
    """One line of a round's journal. In a transfer, `site` buys from `seller`."""

    kind: Kind
    site: str
    sku: str
    units: int
    price: float = 0
    seller: str = ""


class RoundResult(Record):
    network: Network
    movements: tuple[Movement, ...]
    refusals: tuple[tuple[str, str], ...]
    """Each entry that was skipped, as who sent it and why."""


# What the parties ask for in a round. These models check types, and the round checks values.
T = TypeVar("T")

# Models write null for a list that they do not use.
Entries = Annotated[tuple[T, ...], Field(max_length=40), BeforeValidator(lambda given: () if given is None else given)]
Name = Annotated[str, StringConstraints(strip_whitespace=True, to_lower=True)]
Sku = Annotated[Name, WithJsonSchema({"type": "string", "enum": list(CATALOGUE)})]
Decision = Annotated[Name, WithJsonSchema({"type": "string", "enum": ["accept", "reject"]})]
Count = Annotated[int, Field(ge=-(10**9), le=10**9), WithJsonSchema({"type": "integer"})]
Price = Annotated[float | None, WithJsonSchema({"type": "number"})]


class OrderDecision(Record):
    order_id: Name
    decision: Decision


class Offer(Record):
    sku: Sku
    units: Count
    ask_price: Price = None


class Request(Record):
    sku: Sku
    units: Count
    max_price: Price = None


class TransferResponse(Record):
    proposal_id: Name
    decision: Decision


class Priority(Record):
    sku: Sku
    priority: Count


class WarehouseAction(Record):
    order_decisions: Entries[OrderDecision] = ()
    inventory_offers: Entries[Offer] = ()
    inventory_requests: Entries[Request] = ()
    transfer_responses: Entries[TransferResponse] = ()
    local_priority: Entries[Priority] = ()


class Procurement(Record):
    sku: Sku
    units: Count
    max_unit_cost: Price = None


class Liquidation(Record):
    sku: Sku
    units: Count


class Replenishment(Record):
    to_warehouse: Name
    sku: Sku
    units: Count
    unit_price: Price = None


class TransferProposal(Record):
    from_warehouse: Name
    to_warehouse: Name
    sku: Sku
    units: Count
    compensation: Price = None


class Match(Record):
    offer_signal_id: Name
    request_signal_id: Name
    units: Count
    compensation: Price = None


class CentralAction(Record):
    central_procurements: Entries[Procurement] = ()
    central_liquidations: Entries[Liquidation] = ()
    central_replenishments: Entries[Replenishment] = ()
    inventory_transfer_proposals: Entries[TransferProposal] = ()
    offer_matches: Entries[Match] = ()
