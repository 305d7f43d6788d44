"""The business records that tools read and change. A change makes a new record."""

import operator
from datetime import date, datetime
from functools import cache, partial
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field

Status = Literal["processing", "in_transit", "out_for_delivery", "delivered", "delayed", "rerouted", "refunded"]
Tier = Literal["standard", "premium", "enterprise"]
Urgency = Literal["low", "medium", "high", "critical"]
Department = Literal["billing", "technical", "returns", "general", "manager"]


class Record(BaseModel):
    """An immutable, serialisable value that refuses unknown fields."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    def replace(self, **changes: Any) -> Self:
        """A copy with these fields changed. The new values are not validated."""
        copy, fields = self.__copy__(), _field_names(type(self))
        attributes = vars(copy)
        attributes.update(changes)
        if len(attributes) > len(fields):
            if unknown := changes.keys() - fields:
                raise TypeError(f"{type(self).__name__} has no field {min(unknown)!r}")
            for name in attributes.keys() - fields:  # these are cached properties, which are now stale
                del attributes[name]
        copy.model_fields_set.update(changes)
        return copy


@cache
def _field_names(record: type[Record]) -> frozenset[str]:
    return frozenset(record.model_fields)


unset = partial(operator.is_, None)
"""For `exclude_if`, which leaves out fields that an environment does not use. It is quicker than a Python function."""


class Order(Record):
    order_id: str
    customer_id: str
    product_id: str
    product_name: str
    quantity: int
    amount: float
    status: Status
    warehouse_id: str
    destination: str
    carrier: str
    shipped_on: date | None
    estimated_delivery: date | None
    last_known_location: str
    delay_reason: str | None


class PastTicket(Record):
    about: str
    status: Literal["resolved", "unresolved"]


class Customer(Record):
    customer_id: str
    refunded: float = 0
    messages: tuple[str, ...] = ()
    name: str | None = Field(default=None, exclude_if=unset)
    email: str | None = Field(default=None, exclude_if=unset)
    tier: Tier | None = Field(default=None, exclude_if=unset)
    account_age_days: int | None = Field(default=None, exclude_if=unset)
    total_tickets: int | None = Field(default=None, exclude_if=unset)
    previous_tickets: tuple[PastTicket, ...] | None = Field(default=None, exclude_if=unset)


class Ticket(Record):
    """What the customer wrote, and then what support has done about it."""

    ticket_id: str
    customer_id: str
    subject: str
    body: str
    product: str
    channel: Literal["email", "chat", "web_form"]
    created_at: datetime
    status: Literal["open", "resolved"] = "open"
    follow_up: str | None = Field(default=None, exclude_if=unset)
    urgency: Urgency | None = Field(default=None, exclude_if=unset)
    department: Department | None = Field(default=None, exclude_if=unset)
    escalation_reason: str | None = Field(default=None, exclude_if=unset)
    reply: str | None = Field(default=None, exclude_if=unset)


class Warehouse(Record):
    warehouse_id: str
    location: str
    working: bool
    available_stock: int
    distance_km: int
    estimated_reroute_days: int

    def can_ship(self, quantity: int) -> bool:
        return self.working and self.available_stock >= quantity


class Inventory(Record):
    product_id: str
    level: Literal["in_stock", "low_stock", "out_of_stock"]
    quantity: int
    warehouses: tuple[Warehouse, ...]

    @classmethod
    def of(cls, product_id: str, warehouses: tuple[Warehouse, ...]) -> Self:
        """The inventory whose totals follow from these warehouses."""
        total = sum(warehouse.available_stock for warehouse in warehouses)
        level = "in_stock" if total >= 10 else "low_stock" if total else "out_of_stock"
        return cls(product_id=product_id, level=level, quantity=total, warehouses=warehouses)
