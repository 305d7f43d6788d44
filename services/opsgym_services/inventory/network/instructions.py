"""What the center and the warehouses ask for in a round. These models check types, and the round checks values."""

from typing import Annotated, TypeVar

from pydantic import BeforeValidator, Field, StringConstraints, WithJsonSchema

from opsgym_services.inventory.network.records import CATALOGUE
from opsgym_services.records import Record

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
